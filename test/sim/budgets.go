package sim

import (
	"context"
	"reflect"

	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	disruptioncontroller "github.com/muster/muster/internal/disruption/controller"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/test/sim/apimodel"
)

type budget = v1alpha1.MachineDisruptionBudget

func newBudgets(w *world) *apimodel.Kind[*budget] {
	return apimodel.NewKind(w.api, apimodel.Schema[*budget]{
		Resource:   "machinedisruptionbudgets",
		CopyStatus: func(to, from *budget) { to.Status = ptr.Deref(from, budget{}).Status },
		SameSpec:   func(a, b *budget) bool { return reflect.DeepEqual(&a.Spec, &b.Spec) },
	})
}

var opPatchBudget = op{name: "a budget write", changes: true}

func (p *process) budgetController() loop.Controller {
	r := &disruptioncontroller.Reconciler{
		API: p, Budgets: budgetAPI{p}, Ledger: p.Ledger, Now: p.w.time, Metrics: disruptioncontroller.NewMetrics(),
	}
	return r.Controller()
}

type budgetAPI struct{ p *process }

func (a budgetAPI) PatchBudgetStatus(_ context.Context, from, to *budget) error {
	return request(a.p, opPatchBudget, "", func() error { return errorOf(a.p.w.budgets.PatchStatus(from, to)) })
}

func (a budgetAPI) Budgets(context.Context, string) disruptionrules.Budgets {
	return disruptionrules.Budgets{Items: a.p.budgets.Select(func(*budget) bool { return true })}
}

func (a budgetAPI) FreshBudgets(context.Context, string) disruptionrules.Budgets {
	if len(a.p.w.budgets.History) == 0 {
		// A run without a budget pays for none of this.
		return disruptionrules.Budgets{}
	}
	items, err := freshList(a.p, a.p.w.budgets, func(*budget) bool { return true })
	return disruptionrules.Budgets{Items: items, Err: err}
}
