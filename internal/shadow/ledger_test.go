package shadow

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/disruption/ledger"
	"github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/run/loop"
)

type noLedgers struct{ ledger.API }

func (noLedgers) Ledger(context.Context, string) (*corev1.ConfigMap, error) { return nil, nil }

func TestAWithheldClaimKeepsItsPlaceUntilItsSetStopsAsking(t *testing.T) {
	ledgers := &withheldLedgers{API: noLedgers{}, shadow: New(nil, nil, nil)}
	var asks, admitted bool
	// Each namespace has one place.
	c := ledgers.serve(loop.Controller{Reconcile: func(ctx context.Context, key loop.Key) (time.Duration, error) {
		stored := ledger.Read(ctx, ledgers.FreshLedger, key.Namespace)
		if admitted = asks && len(stored.Ledger.Claims) == 0; !admitted {
			return 0, nil
		}
		return time.Hour, ledger.Write(
			ctx,
			ledgers,
			stored,
			&rules.Ledger{Claims: []rules.Claim{{UID: types.UID(key.Name)}}},
		)
	}})
	for n, step := range []struct {
		namespace, set string
		asks, admitted bool
	}{
		{"x", "a", true, true},
		{"x", "b", true, false},
		{"x", "a", true, true},
		{"y", "c", true, true},
		{"x", "a", false, false},
		{"x", "b", true, true},
	} {
		asks = step.asks
		requeue, err := c.Reconcile(t.Context(), loop.Key{Namespace: step.namespace, Name: step.set})
		if err != nil || admitted != step.admitted || admitted && requeue != withheldRequeue {
			t.Errorf("step %d: admitted %t, requeue %s, error %v", n, admitted, requeue, err)
		}
	}
}
