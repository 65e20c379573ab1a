package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// Ledgers reads and writes the ledgers of deletions. They have an informer of their own:
// the manager's cache waits for every kind in it, so a Role without the right to list
// them would stop every controller.
type Ledgers struct {
	cluster  *Cluster
	informer toolscache.SharedIndexInformer
}

// NewLedgers serves one namespace, or all for "". It makes no request.
func NewLedgers(c *Cluster, namespace string) *Ledgers {
	// The Role grants one name, which a list or watch has to ask for.
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, disruptionrules.LedgerName)
	source := toolscache.NewListWatchFromClient(c.core.RESTClient(), "configmaps", namespace, byName)
	return &Ledgers{c, toolscache.NewSharedIndexInformer(source, &corev1.ConfigMap{}, 0, nil)}
}

// Watch keeps the cache until ctx ends, and tells of the namespace of every ledger and
// every change to one.
func (l *Ledgers) Watch(ctx context.Context, changed func(namespace string)) error {
	tell := func(obj any) {
		if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil {
			changed(name.Namespace)
		}
	}
	_, err := l.informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: tell,
		UpdateFunc: func(_, obj any) { tell(obj) }, DeleteFunc: tell})
	if err == nil {
		go l.informer.RunWithContext(ctx)
	}
	return err
}

// Ledger reads the cache or, until that is filled, the API server.
func (l *Ledgers) Ledger(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	if !l.informer.HasSynced() {
		return l.FreshLedger(ctx, namespace)
	}
	obj, _, err := l.informer.GetStore().GetByKey(toolscache.NewObjectName(namespace,
		disruptionrules.LedgerName).String())
	object, _ := obj.(*corev1.ConfigMap)
	return object, err
}

// FreshLedger reads the API server.
func (l *Ledgers) FreshLedger(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	object, err := get[corev1.ConfigMap](ctx, l.cluster.fresh,
		client.ObjectKey{Namespace: namespace, Name: disruptionrules.LedgerName})
	return object, client.IgnoreNotFound(err)
}

// WriteLedger creates a ledger that has no resourceVersion, and updates any other.
func (l *Ledgers) WriteLedger(ctx context.Context, object *corev1.ConfigMap) error {
	if object.ResourceVersion == "" {
		return l.cluster.cached.Create(ctx, object)
	}
	return l.cluster.cached.Update(ctx, object)
}
