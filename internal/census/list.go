package census

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	pageSize    = 500
	pageTimeout = time.Minute
)

// List reads every page of a kind, without the bulky managedFields. An empty result is not nil, so that callers can
// tell it from a failed list.
func List[Item client.Object, L any, Page interface {
	*L
	client.ObjectList
}](ctx context.Context, from client.Reader, namespace string) ([]Item, error) {
	items := []Item{}
	for next := ""; ; {
		page := Page(new(L))
		pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
		err := from.List(pageCtx, page, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(next))
		cancel()
		if err != nil {
			return nil, err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			item.(Item).SetManagedFields(nil)
			items = append(items, item.(Item))
			return nil
		})
		next = page.GetContinue()
		if err != nil || next == "" {
			return items, err
		}
	}
}
