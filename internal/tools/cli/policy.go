package cli

import (
	"context"
	"errors"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/tools/report"
)

var policyResource = resource[*v1alpha1.MachineSetPolicy]{
	kind: "MachineSetPolicy", api: v1alpha1.GroupVersion,
	aliases:   []string{"policies", "policy", "machinesetpolicies", "machinesetpolicy", "msp"},
	newObject: func() *v1alpha1.MachineSetPolicy { return &v1alpha1.MachineSetPolicy{} },
	newList:   func() client.ObjectList { return &v1alpha1.MachineSetPolicyList{} },
}

// errNoPolicyAPI reports a cluster without the MachineSetPolicy CRD.
var errNoPolicyAPI = errors.New(
	"this cluster does not serve MachineSetPolicy: install it with `muster crds --muster-only | kubectl apply -f -`")

// policyOf returns a set's policy, or nil if it has none.
func policyOf(ctx context.Context, c client.Client, set *machinev1.MachineSet) (*v1alpha1.MachineSetPolicy, error) {
	policy := policyResource.newObject()
	switch err := c.Get(ctx, client.ObjectKeyFromObject(set), policy); {
	case meta.IsNoMatchError(err):
		return nil, errNoPolicyAPI
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, withAdvice(err)
	}
	return policy, nil
}

// requirePolicy fails for a set that has no policy. The error says how to give it one.
func requirePolicy(set *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy) error {
	if policy != nil {
		return nil
	}
	return notRollingError{
		fmt.Sprintf("MachineSet %s has no MachineSetPolicy, so it never rolls", set.Name),
		fmt.Sprintf("To give it one, apply this:\n  {apiVersion: %s, kind: MachineSetPolicy, "+
			"metadata: {name: %s, namespace: %s}, spec: {rollout: {}}}", v1alpha1.GroupVersion, set.Name, set.Namespace),
	}
}

// requireRollout fails for a set that has no rollout configured. The error says how to configure one.
func requireRollout(set *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy) error {
	if policy == nil || policy.Spec.Rollout != nil {
		return requirePolicy(set, policy)
	}
	consequence := "so the set never rolls"
	if report.RolloutUnderWay(policy) {
		consequence = "so a new template replaces nothing, and only a freeze stops the replacements that are under way"
	}
	return notRollingError{
		fmt.Sprintf("the MachineSetPolicy of %s has no spec.rollout, %s", set.Name, consequence),
		fmt.Sprintf("To turn that on:\n"+
			`  kubectl patch machinesetpolicy %s -n %s --type merge -p '{"spec":{"rollout":{}}}'`,
			set.Name, set.Namespace),
	}
}

// policies are the MachineSetPolicies that could be read, by the key of their set.
type policies map[client.ObjectKey]*v1alpha1.MachineSetPolicy

func policiesIn(f optionalFeed[*v1alpha1.MachineSetPolicy]) policies {
	all := policies{}
	items, _ := f.current()
	for _, p := range items {
		all[client.ObjectKeyFromObject(p)] = p
	}
	return all
}
