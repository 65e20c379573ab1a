package sim

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/test/sim/apimodel"
)

var opWriteLedger = op{name: "a write of the ledger of deletions", changes: true}

func newLedgers(w *world) *apimodel.Kind[*corev1.ConfigMap] {
	kind := apimodel.NewKind(w.api, apimodel.Schema[*corev1.ConfigMap]{
		Resource:   "configmaps",
		CopyStatus: func(_, _ *corev1.ConfigMap) {},
		SameSpec:   func(a, b *corev1.ConfigMap) bool { return maps.Equal(a.Data, b.Data) },
	})
	narrate(w, kind, "ConfigMap", func(object *corev1.ConfigMap) []string {
		l := disruptionrules.Decode(namespace, object).Ledger
		claims := "claims="
		for _, c := range l.Claims {
			claims += mark(c.Machine, c.Open)
		}
		turns := "turns="
		for _, turn := range l.Turns {
			turns += turn.Set + ","
		}
		return []string{claims, turns, fmt.Sprintf("outage=%d/%d", l.Outage.Unhealthy, len(l.ZoneOutages)),
			fmt.Sprintf("streaks=%d", len(l.Backoffs))}
	})
	return kind
}

func (p *process) Ledger(context.Context, string) (*corev1.ConfigMap, error) {
	return p.ledgers.Find(disruptionrules.LedgerName), nil
}

func (p *process) FreshLedger(context.Context, string) (*corev1.ConfigMap, error) {
	return effect(p, opReadFresh, "", func() (*corev1.ConfigMap, error) {
		return p.w.ledgers.Find(disruptionrules.LedgerName), nil
	})
}

func (p *process) WriteLedger(_ context.Context, object *corev1.ConfigMap) error {
	return request(p, opWriteLedger, "", func() error {
		if object.ResourceVersion == "" {
			return errorOf(p.w.ledgers.Create(object))
		}
		return errorOf(p.w.ledgers.Patch(object, object))
	})
}
