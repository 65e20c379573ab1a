package cli

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// warnOfLimits names the freeze and the budgets, which the original does not honour. A freeze does not stop the
// hand-back, because lifting it first would let Muster delete in the meantime. Nor does a failed read.
func (h *handbackCommand) warnOfLimits(ctx context.Context) {
	namespace := h.store.Namespace
	var ledger corev1.ConfigMap
	err := h.store.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: disruptionrules.LedgerName}, &ledger)
	if client.IgnoreNotFound(err) != nil {
		h.warn("Cannot tell whether there is a freeze, which the original would ignore: %v", err)
	} else if freeze := disruptionrules.Decode(namespace, &ledger).FreezeAt(time.Now()); freeze != nil {
		h.warn("The original ignores the freeze (%s). To keep its health checks from deleting Machines, "+
			"give each the annotation cluster.x-k8s.io/paused.", freeze)
	}

	var budgets v1alpha1.MachineDisruptionBudgetList
	if err := h.store.Client.List(
		ctx,
		&budgets,
		client.InNamespace(namespace),
	); err != nil &&
		!meta.IsNoMatchError(err) {
		h.warn("Cannot tell whether there are budgets, which the original would ignore: %v", err)
	}
	for _, budget := range budgets.Items {
		h.warn("The original ignores machinedisruptionbudgets.muster.dev/%s, whose status stops changing.", budget.Name)
	}
}
