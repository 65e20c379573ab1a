// Package ledger reads and writes the disruption ledger, a ConfigMap in each namespace that the MachineSet
// and health check controllers share. Its errors are worded to be shown in conditions. What the ledger
// contains is defined in package disruption/rules.
package ledger

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/run/loop"
)

// API reaches each namespace's ledger, which is nil if it does not exist. Errors are the
// API server's. The objects that it returns are shared, and must not be changed.
type API interface {
	// Ledger reads a cache, which may be stale. FreshLedger asks the API server.
	Ledger(ctx context.Context, namespace string) (*corev1.ConfigMap, error)
	FreshLedger(ctx context.Context, namespace string) (*corev1.ConfigMap, error)
	// WriteLedger creates an object without a resourceVersion. It updates any other, and
	// conflicts unless the object is current.
	WriteLedger(ctx context.Context, object *corev1.ConfigMap) error
}

// A BudgetReader reads the budgets that the gate applies along with the ledger.
type BudgetReader interface {
	// Budgets reads a cache, which may be stale. FreshBudgets asks the API server.
	Budgets(ctx context.Context, namespace string) rules.Budgets
	FreshBudgets(ctx context.Context, namespace string) rules.Budgets
}

// ErrChanged says that another controller wrote the ledger first, so that the decision must be made again.
var ErrChanged = errors.New("the ledger of deletions has changed")

// A Getter is API.Ledger or API.FreshLedger.
type Getter func(ctx context.Context, namespace string) (*corev1.ConfigMap, error)

// Read returns a namespace's ledger, or why it cannot be used.
func Read(ctx context.Context, from Getter, namespace string) rules.Stored {
	object, err := from(ctx, namespace)
	if err != nil {
		return rules.Stored{Err: failure("read", err)}
	}
	return rules.Decode(namespace, object)
}

// Write replaces the ledger that was read with next. If next is nil, it does nothing.
func Write(ctx context.Context, api API, read rules.Stored, next *rules.Ledger) error {
	if next == nil {
		return nil
	}
	switch err := api.WriteLedger(ctx, read.ConfigMap(*next)); {
	case loop.LostRace(err) || apierrors.IsAlreadyExists(err):
		return ErrChanged
	case err != nil:
		//plant:claim-not-stored
		return failure("write", err)
	}
	return nil
}

func failure(verb string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("cannot %s the ledger of deletions; Muster's Role needs create on configmaps, "+
			"and get, list, watch and update on ConfigMap %s: %w", verb, rules.LedgerName, err)
	}
	return fmt.Errorf("cannot %s the ledger of deletions, ConfigMap %s: %w", verb, rules.LedgerName, err)
}
