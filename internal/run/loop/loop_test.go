package loop_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/run/loop"
)

func TestAWatchWakesTheKeysOfBothStatesDespiteAnError(t *testing.T) {
	node := func(name string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }
	broken := errors.New("broken")
	watch := loop.Watch{
		When:  func(c loop.Change) bool { return c.Object().GetName() != "ignored" },
		Delay: loop.After(time.Second),
		Keys: loop.OldAndNew(func(_ context.Context, obj loop.Object) ([]loop.Key, error) {
			return loop.KeysOf(obj), broken
		}),
	}
	for want, change := range map[string]loop.Change{
		"a:1s b:1s ": {Old: node("a"), New: node("b")},
		"a:1s ":      {Old: node("a")},
		"b:1s ":      {New: node("b")},
		"":           {New: node("ignored")},
	} {
		var got string
		err := watch.Notify(t.Context(), change, func(key loop.Key, delay time.Duration) {
			got += fmt.Sprintf("%s:%s ", key.Name, delay)
		})
		if got != want || errors.Is(err, broken) != (want != "") {
			t.Errorf("got %q and error %v, want %q", got, err, want)
		}
	}
}

func TestTheServerIsAskedOnlyWhenTheCacheShowsWork(t *testing.T) {
	for cached, want := range map[string]loop.Planned[string]{
		"idle": {Plan: "idle", Cached: "idle"},
		"work": {Plan: "work, checked", Cached: "work", Fresh: true},
	} {
		got, err := loop.CacheThenServer(
			func() (string, error) { return cached, nil },
			func(plan string) bool { return plan == "work" },
			func(plan string) (string, error) { return plan + ", checked", nil },
		)
		if err != nil || got != want {
			t.Errorf("got %+v and error %v, want %+v", got, err, want)
		}
	}
}

func TestRefused(t *testing.T) {
	var machines schema.GroupResource
	for err, want := range map[error]bool{
		nil: false,
		fmt.Errorf("write: %w", apierrors.NewForbidden(machines, "a", errors.New("no role"))): true,
		apierrors.NewBadRequest("a policy denied it"):                                         true,
		apierrors.NewInternalError(errors.New("failed calling webhook")):                      true,
		apierrors.NewInternalError(errors.New("etcd is away")):                                false,
		apierrors.NewNotFound(machines, "webhook-runner"):                                     false,
		errors.New("Get /machines/webhook-runner: timeout"):                                   false,
	} {
		if got := loop.Refused(err); got != want {
			t.Errorf("%v: got %v, want %v", err, got, want)
		}
	}
}
