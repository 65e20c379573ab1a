package sim

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/test/sim/apimodel"
)

type policy = v1alpha1.MachineSetPolicy

var opPatchPolicy = op{name: "a policy's status write", changes: true}

func newPolicies(w *world) *apimodel.Kind[*policy] {
	kind := apimodel.NewKind(w.api, apimodel.Schema[*policy]{
		Resource:   "machinesetpolicies",
		CopyStatus: func(to, from *policy) { to.Status = ptr.Deref(from, policy{}).Status },
		SameSpec:   func(a, b *policy) bool { return reflect.DeepEqual(&a.Spec, &b.Spec) },
	})
	narrate(w, kind, "MachineSetPolicy", func(p *policy) []string {
		reasons, s := "conditions=", p.Status
		for _, c := range s.Conditions {
			reasons += c.Reason + ","
		}
		return []string{reasons, fmt.Sprintf("updated=%d/%d", s.Updated, s.Replicas),
			fmt.Sprintf("shortages=%d", len(s.Shortages))}
	})
	return kind
}

type policyAPI struct{ p *process }

func (a policyAPI) Installed() bool { return len(a.p.w.policies.History) > 0 }

func (a policyAPI) Policy(_ context.Context, key types.NamespacedName) (*policy, error) {
	return a.p.policies.Find(key.Name), nil
}

func (a policyAPI) FreshPolicy(_ context.Context, key types.NamespacedName) (*policy, error) {
	policies := a.p.w.policies
	if len(policies.History) == 0 {
		// A run without a policy pays for none of this.
		return nil, nil
	}
	return effect(a.p, opReadFresh, "", func() (*policy, error) { return policies.Find(key.Name), nil })
}

func (a policyAPI) PatchPolicyStatus(_ context.Context, from, to *policy) error {
	return request(a.p, opPatchPolicy, "", func() error { return errorOf(a.p.w.policies.PatchStatus(from, to)) })
}

func (p *process) FreshHealthChecks(ctx context.Context, namespace string) ([]healthrules.Check, error) {
	return freshFleet{p}.HealthChecks(ctx, namespace)
}
