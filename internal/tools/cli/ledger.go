package cli

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// fetchLedger reads a namespace's ledger. One that does not exist is empty.
func fetchLedger(ctx context.Context, c client.Reader, namespace string) (disruptionrules.Stored, error) {
	object := &corev1.ConfigMap{}
	err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: disruptionrules.LedgerName}, object)
	if err != nil {
		return disruptionrules.Decode(namespace, nil), client.IgnoreNotFound(err)
	}
	return disruptionrules.Decode(namespace, object), nil
}
