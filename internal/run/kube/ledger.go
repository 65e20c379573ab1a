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

// This file serves the disruption ledger.

// Ledgers reads and writes the ledgers of deletions, and is their Feed.
type Ledgers struct {
	informerFeed
	cluster *Cluster
}

// NewLedgers serves one namespace, or all for "". It makes no request.
func NewLedgers(c *Cluster, namespace string) *Ledgers {
	// The Role grants access to one name, so a list or watch has to select that name.
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, disruptionrules.LedgerName)
	source := toolscache.NewListWatchFromClient(c.core.RESTClient(), "configmaps", namespace, byName)
	informer := toolscache.NewSharedIndexInformer(source, &corev1.ConfigMap{}, 0, nil)
	return &Ledgers{informerFeed{informer: informer}, c}
}

// Ledger reads the cache or, until that is filled, the API server.
func (l *Ledgers) Ledger(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	if !l.informer.HasSynced() {
		return l.FreshLedger(ctx, namespace)
	}
	name := toolscache.NewObjectName(namespace, disruptionrules.LedgerName)
	obj, _, err := l.informer.GetStore().GetByKey(name.String())
	object, _ := obj.(*corev1.ConfigMap)
	return object, err
}

// FreshLedger reads the API server.
func (l *Ledgers) FreshLedger(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	key := client.ObjectKey{Namespace: namespace, Name: disruptionrules.LedgerName}
	object, err := get[corev1.ConfigMap](ctx, l.cluster.fresh, key)
	return object, client.IgnoreNotFound(err)
}

// WriteLedger creates a ledger that has no resourceVersion, and updates any other.
func (l *Ledgers) WriteLedger(ctx context.Context, object *corev1.ConfigMap) error {
	if object.ResourceVersion == "" {
		return l.cluster.cached.Create(ctx, object)
	}
	return l.cluster.cached.Update(ctx, object)
}
