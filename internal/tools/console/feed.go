package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/tools/watch"
)

// A feed is the console's copy of all objects of one kind.
type feed[T client.Object] struct{ *watch.Feed[T] }

func newFeed[T client.Object](c client.WithWatch, empty client.ObjectList, scope client.ListOptions) feed[T] {
	return feed[T]{&watch.Feed[T]{
		Client:         c,
		NewList:        func() client.ObjectList { return empty.DeepCopyObject().(client.ObjectList) },
		Scope:          scope,
		Trim:           trim,
		DropUnreadable: true,
	}}
}

// trim drops the large fields that no page shows.
func trim(object client.Object) {
	object.SetManagedFields(nil)
	if node, ok := object.(*corev1.Node); ok {
		node.Status.Images = nil
	}
}

// run keeps the feed up to date until ctx ends. The page polls, so nothing needs to be told of a change.
func (f feed[T]) run(ctx context.Context) { f.Follow(ctx, retryAfter, func() {}) }

// retryAfter is longer after a refusal, so that the API server's audit log does not get one every second.
func retryAfter(status watch.Status, _ int) time.Duration {
	switch status {
	case watch.Forbidden, watch.Absent:
		return 30 * time.Second
	case watch.Polled:
		return 5 * time.Second
	}
	return time.Second
}

// A source is the state of one feed, as the page reads it.
type source struct {
	Access  watch.Status `json:"access"`
	Message string       `json:"message,omitempty"`
}

func (s source) readable() bool { return s.Access == watch.Live || s.Access == watch.Polled }

func (f feed[T]) source() source {
	state := f.State()
	if state.Err == nil {
		return source{Access: state.Status}
	}
	return source{state.Status, withoutURL(state.Err)}
}

// withoutURL returns an error's text without the request's URL, which is long and differs on every try.
func withoutURL(err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err.Error()
	}
	return err.Error()
}

// find returns an object, or nil if the feed does not have it.
func (f feed[T]) find(key client.ObjectKey) T {
	object, _ := f.Get(key)
	return object
}

// require returns an object, or the error that the page is to show. It answers "not found" only when the
// kind can be read.
func (f feed[T]) require(kind string, key client.ObjectKey) (T, error) {
	state := f.source()
	object, found := f.Get(key)
	switch {
	case found:
		return object, nil
	case state.readable():
		return object, refuse(http.StatusNotFound, "there is no %s %s", kind, key)
	case state.Access == watch.Loading:
		return object, refuse(http.StatusServiceUnavailable, "the console is still reading the cluster")
	}
	return object, refuse(http.StatusServiceUnavailable, "%s", state.Message)
}
