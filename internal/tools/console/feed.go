package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// access says how far a feed can be believed.
type access string

const (
	loading access = "loading"
	live    access = "live"
	// polled means that the caller may list but not watch.
	polled    access = "polled"
	forbidden access = "forbidden"
	// absent means that the cluster does not have the kind.
	absent  access = "absent"
	failing access = "failing"
)

// A source is the state of one feed.
type source struct {
	Access  access `json:"access"`
	Message string `json:"message,omitempty"`
}

func (s source) readable() bool { return s.Access == live || s.Access == polled }

// retryAfter spares the API server's audit log a refusal every second.
func (s source) retryAfter() time.Duration {
	switch s.Access {
	case forbidden, absent:
		return 30 * time.Second
	case polled:
		return 5 * time.Second
	}
	return time.Second
}

// A feed is a copy of all objects of one kind. Unlike an informer it says when
// it is out of date, and why. Its objects are replaced, never changed.
type feed[T client.Object] struct {
	cache.Indexer
	client client.WithWatch
	empty  client.ObjectList
	scope  client.ListOptions

	mu    sync.Mutex
	state source
}

func newFeed[T client.Object](
	c client.WithWatch, empty client.ObjectList, scope client.ListOptions, indexers cache.Indexers,
) *feed[T] {
	return &feed[T]{
		Indexer: cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers),
		client:  c, empty: empty, scope: scope, state: source{Access: loading},
	}
}

func (m *feed[T]) run(ctx context.Context) {
	// Failures show on the page.
	quiet := logr.Discard()
	ctx = logr.NewContext(ctx, quiet)
	var kind T
	reflector := cache.NewReflectorWithOptions(listThenWatch{&cache.ListWatch{ListWithContextFunc: m.list,
		WatchFuncWithContext: m.watch}},
		kind, m, cache.ReflectorOptions{Logger: &quiet, Backoff: &wait.Backoff{Duration: time.Second}})
	for ctx.Err() == nil {
		_ = reflector.ListAndWatchWithContext(ctx) // list and watch have recorded it
		select {
		case <-ctx.Done():
		case <-time.After(m.source().retryAfter()):
		}
	}
}

// listThenWatch keeps the two requests apart, so that a watch that starts proves
// the store complete.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (m *feed[T]) request(raw metav1.ListOptions) (client.ObjectList, *client.ListOptions) {
	options := m.scope
	options.Raw, options.Limit, options.Continue = &raw, raw.Limit, raw.Continue
	return m.empty.DeepCopyObject().(client.ObjectList), &options
}

func (m *feed[T]) list(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
	list, options := m.request(raw)
	err := m.client.List(ctx, list, options)
	switch {
	case err == nil:
		return list, nil
	case apierrors.IsResourceExpired(err):
		// The reflector asks again at once.
	case apierrors.IsForbidden(err):
		m.lose(forbidden, err)
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		m.lose(absent, err)
	default:
		m.set(source{failing, brief(err)})
	}
	return nil, err
}

func (m *feed[T]) watch(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
	list, options := m.request(raw)
	w, err := m.client.Watch(ctx, list, options)
	switch {
	case err == nil:
		m.set(source{Access: live})
	case apierrors.IsForbidden(err):
		m.set(source{polled, err.Error()})
	default:
		m.set(source{failing, brief(err)})
	}
	return w, err
}

// brief leaves out a request's URL, which is long and differs on every try.
func brief(err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err.Error()
	}
	return err.Error()
}

// lose forgets what can no longer be kept true.
func (m *feed[T]) lose(why access, err error) {
	_ = m.Replace(nil, "") // an empty list cannot fail
	m.set(source{why, err.Error()})
}

func (m *feed[T]) set(s source) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = s
}

func (m *feed[T]) source() source {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *feed[T]) Add(object any) error { return m.Update(object) }

func (m *feed[T]) Update(object any) error {
	trim(object.(T))
	return m.Indexer.Update(object)
}

func (m *feed[T]) Replace(objects []any, resourceVersion string) error {
	for _, object := range objects {
		trim(object.(T))
	}
	return m.Indexer.Replace(objects, resourceVersion)
}

func (m *feed[T]) all() []T { return typed[T](m.List()) }

// get returns nil when there is no such object.
func (m *feed[T]) get(key client.ObjectKey) T {
	object, _, _ := m.GetByKey(cache.NewObjectName(key.Namespace, key.Name).String())
	found, _ := object.(T)
	return found
}

// require is get for a page: it never calls an object gone that it cannot see.
func (m *feed[T]) require(kind string, key client.ObjectKey) (found T, err error) {
	state := m.source()
	object, ok, _ := m.GetByKey(key.String())
	switch {
	case ok:
		return object.(T), nil
	case state.readable():
		return found, refuse(http.StatusNotFound, "there is no %s %s", kind, key)
	case state.Access == loading:
		return found, refuse(http.StatusServiceUnavailable, "the console is still reading the cluster")
	}
	return found, refuse(http.StatusServiceUnavailable, "%s", state.Message)
}

func typed[T any](objects []any) []T {
	out := make([]T, len(objects))
	for n, object := range objects {
		out[n] = object.(T)
	}
	return out
}
