package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi/authority"
)

// This file finds the set that would replace each Machine, and refuses the Machines that none would.

// A replaceFleet is a namespace's Machines and sets.
type replaceFleet struct {
	members []machinesetrules.Member
	sets    []*machinev1.MachineSet
	// nodesKnown is false if the user may not list Nodes. No member has one then.
	nodesKnown bool
	// byName and setOf are keyed by the Machine's name.
	byName map[string]machinesetrules.Member
	setOf  map[string]*machinev1.MachineSet
}

// A replaceBatch is the chosen Machines of one set.
type replaceBatch struct {
	set *machinev1.MachineSet
	// policy is nil if the set has none yet.
	policy  *v1alpha1.MachineSetPolicy
	members []machinesetrules.Member
}

// loadReplaceFleet is given all the namespace's Machines.
func loadReplaceFleet(
	ctx context.Context, c client.WithWatch, namespace string, machines []*machinev1.Machine,
) (*replaceFleet, error) {
	sets := setResource.newFeed(c, namespace)
	if err := sets.Load(ctx); err != nil {
		return nil, withAdvice(err)
	}
	nodeFeed, err := loadNodes(ctx, c)
	if err != nil {
		return nil, err
	}
	nodes, known := nodeFeed.current()
	f := &replaceFleet{
		members: machinesetrules.WithNodes(machines, nodes), sets: sets.Sorted(), nodesKnown: known,
		byName: map[string]machinesetrules.Member{}, setOf: map[string]*machinev1.MachineSet{},
	}
	for _, m := range f.members {
		f.byName[m.Machine.Name] = m
	}
	for _, set := range f.sets {
		for _, m := range machinesetrules.Members(set, machines) {
			f.setOf[m.Name] = set
		}
	}
	return f, nil
}

// groupBySet fails if any of the Machines would never be replaced. The error names each.
func (f *replaceFleet) groupBySet(chosen []*machinev1.Machine) (batches []*replaceBatch, err error) {
	for _, machine := range chosen {
		m, set := machinesetrules.Member{Machine: machine, Node: f.byName[machine.Name].Node}, f.setOf[machine.Name]
		if why := whyIrreplaceable(m, set); why != "" {
			err = errors.Join(err, fmt.Errorf("cannot replace Machine %s: %s", machine.Name, why))
			continue
		}
		n := slices.IndexFunc(batches, func(b *replaceBatch) bool { return b.set == set })
		if n < 0 {
			n, batches = len(batches), append(batches, &replaceBatch{set: set})
		}
		batches[n].members = append(batches[n].members, m)
	}
	return batches, err
}

// whyIrreplaceable returns why no policy would act on a mark, or "". set is nil for a Machine without one.
func whyIrreplaceable(m machinesetrules.Member, set *machinev1.MachineSet) string {
	switch wait := disruptionrules.AuthorityWait(m.Machine); {
	case m.Machine.DeletionTimestamp != nil:
		return "it is already being deleted"
	case wait != nil:
		return wait.Message + ", so Muster does not act on it"
	case m.InControlPlane():
		return "it belongs to the control plane, which Muster never replaces"
	case set == nil:
		return "it has no MachineSet to make another"
	case set.DeletionTimestamp != nil:
		return fmt.Sprintf("its MachineSet %s is being deleted", set.Name)
	case !authority.OfSet(set).Ours():
		return fmt.Sprintf("the authoritativeAPI of its MachineSet %s is %s", set.Name, authority.OfSet(set).API)
	}
	if _, err := machinesetrules.Selector(set); err != nil {
		return fmt.Sprintf("its MachineSet %s is invalid: %v", set.Name, err)
	}
	return ""
}
