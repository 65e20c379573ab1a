package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pause = time.Second

var (
	errAway      = errors.New("connection refused")
	errForbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "nodes"}, "", errors.New("no role"))
)

// A server answers the lists and watches of one Feed of Nodes. Its tests run on a fake clock.
type server struct {
	client.WithWatch
	t    *testing.T
	feed *Feed[*corev1.Node]

	mu                sync.Mutex
	names             []string
	listErr, watchErr error
	// dropsConnections makes Watch do what client-go does then: it retries, and returns a watch that has ended.
	dropsConnections bool
	watcher          *apiwatch.RaceFreeFakeWatcher
	lists            int
	watchedFrom      []string
	failures         []int
	changes          int
}

func newServer(t *testing.T, names ...string) *server {
	s := &server{t: t, names: names}
	s.feed = &Feed[*corev1.Node]{Client: s, NewList: func() client.ObjectList { return &corev1.NodeList{} }}
	return s
}

func node(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"bulk": ""}}}
}

func (s *server) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists++
	nodes := list.(*corev1.NodeList)
	nodes.ResourceVersion = fmt.Sprint("list-", s.lists)
	for _, name := range s.names {
		nodes.Items = append(nodes.Items, *node(name))
	}
	return s.listErr
}

func (s *server) Watch(
	ctx context.Context, _ client.ObjectList, options ...client.ListOption,
) (apiwatch.Interface, error) {
	s.mu.Lock()
	if s.dropsConnections {
		s.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-time.After(2 * shortestTimeout):
		}
		return apiwatch.NewEmptyWatch(), nil
	}
	defer s.mu.Unlock()
	s.watchedFrom = append(s.watchedFrom, new(client.ListOptions).ApplyOptions(options).Raw.ResourceVersion)
	s.watcher = apiwatch.NewRaceFreeFake()
	return s.watcher, s.watchErr
}

func (s *server) follow() {
	backoff := func(_ Status, failures int) time.Duration {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failures = append(s.failures, failures)
		return pause
	}
	go s.feed.Follow(s.t.Context(), backoff, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changes++
	})
	synctest.Wait()
}

// then changes the server, and lets that much fake time pass.
func (s *server) then(passes time.Duration, change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	time.Sleep(passes)
	synctest.Wait()
}

func (s *server) require(status Status, err error, names string) {
	s.t.Helper()
	var got []string
	for _, n := range s.feed.Sorted() {
		got = append(got, n.Name)
	}
	if state := s.feed.State(); state.Status != status || !errors.Is(state.Err, err) ||
		strings.Join(got, " ") != names {
		s.t.Fatalf("got %+v with %q, want %s (%v) with %q", state, got, status, err, names)
	}
}

func TestAFeedFollowsChangesFromItsList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "b", "a")
		s.feed.Trim = func(o client.Object) { o.SetLabels(nil) }
		if err := s.feed.Load(t.Context()); err != nil {
			t.Fatal(err)
		}
		s.require(Loading, nil, "a b")
		s.follow()
		s.then(0, func() {
			s.watcher.Add(node("c"))
			s.watcher.Delete(node("a"))
		})
		s.require(Live, nil, "b c")
		if !slices.Equal(s.watchedFrom, []string{"list-1"}) || s.changes != 3 {
			t.Errorf("watched from %q, with %d changes", s.watchedFrom, s.changes)
		}
		for _, name := range []string{"b", "c"} {
			if n, found := s.feed.Get(client.ObjectKey{Name: name}); !found || n.Labels != nil {
				t.Errorf("%s is missing or untrimmed: %v", name, n)
			}
		}
	})
}

func TestAWatchThatEndsNormallyIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "a")
		s.follow()
		s.then(0, func() { s.watcher.Stop() })
		s.require(Live, nil, "a")
		s.then(pause, func() { s.names = []string{"b"} })
		s.require(Live, nil, "b")
		s.then(0, func() { s.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus) })
		s.require(Live, nil, "b")
		s.then(pause, func() { s.names = []string{"c"} })
		s.require(Live, nil, "c")
	})
}

func TestAWatchThatTimesOutIsResumedWithoutAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "a")
		s.follow()
		added := node("b")
		added.ResourceVersion = "7"
		s.then(time.Minute, func() { s.watcher.Add(added) })
		s.then(pause, func() { s.watcher.Stop() })
		s.require(Live, nil, "a b")
		if s.lists != 1 || !slices.Equal(s.watchedFrom, []string{"list-1", "7"}) {
			t.Errorf("%d lists, and watches from %q", s.lists, s.watchedFrom)
		}
	})
}

func TestAnOutageBehindALoadBalancerIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "a")
		s.follow()
		s.then(time.Minute, func() {})
		s.then(time.Minute, func() {
			s.dropsConnections, s.listErr = true, errAway
			s.watcher.Stop()
		})
		s.require(Failing, errAway, "a")
	})
}

func TestAnOutageIsReportedUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "a")
		s.feed.DropUnreadable = true
		s.follow()
		s.then(0, func() { s.watcher.Error(&apierrors.NewServiceUnavailable("restarting").ErrStatus) })
		if state := s.feed.State(); state.Status != Failing || !apierrors.IsServiceUnavailable(state.Err) {
			t.Errorf("after an error in the watch, got %+v", state)
		}
		s.then(2*pause, func() { s.listErr = errAway })
		s.require(Failing, errAway, "a")
		s.then(pause, func() { s.listErr, s.names = nil, []string{"b"} })
		s.require(Live, nil, "b")
		s.then(0, func() { s.watcher.Stop() })
		if want := []int{1, 2, 3, 0}; !slices.Equal(s.failures, want) {
			t.Errorf("the backoff saw %v failures, want %v", s.failures, want)
		}
	})
}

func TestAUserWhoMayNotWatchGetsLists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "a")
		s.watchErr = errForbidden
		s.follow()
		s.then(pause, func() { s.names = []string{"b"} })
		s.require(Polled, errForbidden, "b")
		if s.feed.State().WasLive {
			t.Error("WasLive is set before any watch")
		}
		s.then(pause, func() { s.watchErr = nil })
		s.then(pause, func() {
			s.watchErr = errForbidden
			s.watcher.Stop()
		})
		s.require(Polled, errForbidden, "b")
		if !s.feed.State().WasLive {
			t.Error("WasLive is not set after a watch")
		}
	})
}

func TestUnreadableObjectsAreDroppedOnRequest(t *testing.T) {
	for status, err := range map[Status]error{Forbidden: errForbidden, Absent: &meta.NoKindMatchError{}} {
		for drop, left := range map[bool]string{false: "a", true: ""} {
			synctest.Test(t, func(t *testing.T) {
				s := newServer(t, "a")
				s.feed.DropUnreadable = drop
				s.follow()
				s.then(pause, func() {
					s.listErr = err
					s.watcher.Stop()
				})
				s.require(status, err, left)
				s.then(pause, func() { s.listErr = nil })
				s.require(Live, nil, "a")
			})
		}
	}
}
