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
)

var policyResource = resource[*v1alpha1.MachineSetPolicy]{
	kind:      "MachineSetPolicy",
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

// requireRollout fails for a set that has no rollout configured. The error says how to configure one.
func requireRollout(set *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy) error {
	switch {
	case policy == nil:
		return fmt.Errorf("MachineSet %s has no MachineSetPolicy, so it never rolls. To give it one, apply this:\n"+
			"  {apiVersion: %s, kind: MachineSetPolicy, "+
			"metadata: {name: %[1]s, namespace: %[3]s}, spec: {rollout: {}}}",
			set.Name, v1alpha1.GroupVersion, set.Namespace)
	case policy.Spec.Rollout == nil:
		return fmt.Errorf("the MachineSetPolicy of %s has no spec.rollout, so the set never rolls. To turn that on:\n"+
			`  kubectl patch machinesetpolicy %[1]s -n %s --type merge -p '{"spec":{"rollout":{}}}'`,
			set.Name, set.Namespace)
	}
	return nil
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
