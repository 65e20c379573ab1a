package console

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

// maxNamedDeletions is how many of the Machines to be deleted a confirmation names.
const maxNamedDeletions = 8

// A consequence is one line of a confirmation dialog.
type consequence struct {
	Text string `json:"text"`
	// Caution marks what the user may not expect.
	Caution bool `json:"caution,omitempty"`
}

type consequences []consequence

func (c *consequences) say(format string, args ...any) {
	*c = append(*c, consequence{Text: fmt.Sprintf(format, args...)})
}

func (c *consequences) warn(format string, args ...any) {
	*c = append(*c, consequence{Text: fmt.Sprintf(format, args...), Caution: true})
}

// deletionConsequences lists what deleting a Machine does, in the order in which it happens. The Machine's
// node and set may each be nil.
func deletionConsequences(m *machinev1.Machine, node *corev1.Node, set *machinev1.MachineSet) consequences {
	var c consequences
	if mapi.IsControlPlane(m, node) {
		c.warn("This Machine is part of the control plane. Make sure that etcd keeps its quorum without it.")
	}
	switch verdict := authority.OfMachine(m); {
	case verdict.API == authority.ClusterAPI && slices.Contains(m.Finalizers, convert.SyncFinalizer):
		c.warn("Its twin is deleted too, and Cluster API terminates its instance. " +
			"Whether its Node is drained first is up to Cluster API.")
	case !verdict.Ours():
		c.warn("Its authority is %s, so Muster does nothing. "+
			"Cluster API may drain its Node and terminate its instance.", verdict.API)
		return c
	case conditions.Get(m.Status.Conditions, conditions.Ready).Reason == conditions.InstanceContested:
		c.say(
			"The instance that it names belongs to another Machine, so neither that instance nor its Node is touched.")
	default:
		record, _ := launchrecord.OwnedBy(m)
		c.teardown(m, record)
	}
	c.replacement(m, set)
	return c
}

func (c *consequences) teardown(m *machinev1.Machine, record launchrecord.Record) {
	for _, hook := range hookFacts(m) {
		c.warn("The deletion waits until the %s hook %s is removed.", hook.Name, hook.Value)
	}
	node := mapi.NodeName(m)
	_, skip := m.Annotations[mapi.SkipDrainAnnotation]
	switch {
	case node == "":
		c.say("It has no Node, so there is nothing to drain.")
	case record.Instance.Gone():
		c.say("Node %s is not drained, because its pods ended with the instance.", node)
	case skip:
		c.warn("Node %s is not drained, because of the annotation %s. Its pods end with the instance.", node,
			mapi.SkipDrainAnnotation)
	default:
		c.say("Node %s is cordoned and its pods are evicted, as their disruption budgets allow.", node)
	}
	switch id := mapi.ProviderID(m); {
	case record.Instance.Gone():
		c.say("Its instance is already gone. Whatever was created for it is deleted.")
	case id == "":
		c.say("Any instance that was launched for it is terminated.")
	default:
		c.say("Instance %s is terminated, and what is on its own disks is lost. This cannot be undone.",
			instanceName(id))
	}
	if unique := conditions.Get(m.Status.Conditions,
		conditions.InstanceUnique); unique.Status == corev1.ConditionFalse {
		c.warn("Its duplicates are terminated too: %s.", unique.Message)
	}
	if node != "" {
		c.say("The Node is removed from the cluster.")
	}
}

func (c *consequences) replacement(m *machinev1.Machine, set *machinev1.MachineSet) {
	switch owner := metav1.GetControllerOfNoCopy(m); {
	case owner == nil:
		c.warn("It belongs to no MachineSet, so nothing replaces it.")
	case set == nil || set.UID != owner.UID || set.DeletionTimestamp != nil || set.Status.ErrorMessage != nil ||
		!authority.OfSet(set).Ours():
		c.warn("Whether it is replaced is up to %s %s.", owner.Kind, owner.Name)
	default:
		c.say("MachineSet %s creates a replacement at once, "+
			"to stay at %s.", set.Name, countMachines(mapi.Replicas(set)))
	}
}

// scaleConsequences lists what changing set into scaled does. policy is nil for a set without one.
func (c *Console) scaleConsequences(
	ctx context.Context, set, scaled *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy, f forecast,
) consequences {
	before, after, members := mapi.Replicas(set), mapi.Replicas(scaled), len(f.members)
	_, invalid := machinesetrules.Selector(scaled)
	var list consequences
	switch verdict := authority.OfSet(set); {
	case after == before:
		list.say("The set already asks for %s.", countMachines(after))
		return list
	case !verdict.Ours():
		list.warn("Its authority is %s, so Muster does not act on the new number.", verdict.API)
	case set.DeletionTimestamp != nil:
		list.warn("The set is being deleted, so the new number has no effect.")
	case invalid != nil:
		list.warn("Nothing happens until the set is corrected: %v.", invalid)
	case policyChoosesMachines(policy, members == before):
		if after < before {
			list = c.cluster.overriddenByShrink(ctx, scaled, f, nil)
		}
		list.scaledByPolicy(after - before)
	case after > members:
		list.say("The set creates %s%s. Your cloud bills for each instance.", countMachines(after-members),
			describePlacement(c.presenter.placements.read(nil, set.Spec.Template.Spec)))
	case after < members:
		list = c.cluster.overriddenByShrink(ctx, scaled, f, f.picks(scaled))
		list.shrink(c.presenter.reporter, scaled, f, members-after)
	default:
		list.say("The set has %s already, so none is created or deleted.", countMachines(members))
	}
	if after < before && machinesetrules.InvolvesControlPlane(set, f.members) {
		list.warn("This set is part of the control plane. Make sure that etcd keeps its quorum with %s in it.",
			countMachines(after))
	}
	if machinesetrules.IsSteepIncrease(members, after) {
		list.warn("That is a leap from %d to %d Machines. Check the number.", members, after)
	}
	if bounds := autoscalerRange(set); bounds != "" {
		list.warn("The cluster autoscaler manages this set, from %s, and may change the number again.", bounds)
	}
	return list
}

// overriddenByShrink warns of the freeze and the protection that a scale-down ignores. picks are the Machines
// that it removes, or nil if that cannot be told.
func (c *cluster) overriddenByShrink(
	ctx context.Context, scaled *machinev1.MachineSet, f forecast, picks []*machinev1.Machine,
) consequences {
	removesAll := mapi.Replicas(scaled) == 0 && f.step.Wait.Reason == ""
	certain := picks != nil || removesAll
	if picks == nil {
		for _, m := range f.members {
			picks = append(picks, m.Machine)
		}
	}
	return slices.Concat(c.freezeConsequences(scaled.Namespace, "a scale-down", time.Now()),
		c.shrinkProtectionConsequences(ctx, picks, certain))
}

// policyChoosesMachines reports whether a policy may create or delete other Machines than the forecast says.
// atReplicas is true when the set has exactly as many members as it asks for.
func policyChoosesMachines(policy *v1alpha1.MachineSetPolicy, atReplicas bool) bool {
	if policy == nil {
		return false
	}
	return len(policy.Spec.Zones) > 0 || policy.Spec.Fallback != nil || !atReplicas || report.RolloutUnderWay(policy)
}

// scaledByPolicy names no type, zone or Machine, because a policy chooses those as it goes.
func (c *consequences) scaledByPolicy(change int) {
	if change > 0 {
		c.say("The set grows by %s, of the types and in the zones that its policy chooses. "+
			"Your cloud bills for each instance.", countMachines(change))
		return
	}
	c.say("The set shrinks by %s: each Node is drained, and each instance terminated. This cannot be undone.",
		countMachines(-change))
	c.say("Its policy picks them. Any that is annotated with %s=true goes first.", mapi.DeleteAnnotation)
}

func (c *consequences) shrink(reporter *report.Reporter, scaled *machinev1.MachineSet, f forecast, surplus int) {
	if f.step.Wait.Reason != "" && !f.uncertain {
		c.warn("The set %s.", f.step.Wait.Message)
		surplus = len(f.step.Delete)
		if surplus == 0 {
			return
		}
	}
	c.say("The set deletes %s: each Node is drained, and each instance terminated. This cannot be undone.",
		countMachines(surplus))
	toDelete := f.step.Delete
	if len(toDelete) > 0 && f.reliable(scaled) {
		var names []string
		for _, m := range toDelete[:min(len(toDelete), maxNamedDeletions)] {
			names = append(names, m.Name)
		}
		slices.Sort(names)
		if surplus > len(names) {
			names = append(names, fmt.Sprintf("and %d more", surplus-len(names)))
		}
		c.say("As things stand, it picks %s.", strings.Join(names, ", "))
		if len(toDelete) == surplus {
			c.warnIfUnhealthyStays(reporter, f.members, toDelete)
		}
	}
	if surplus == len(f.members) {
		c.warn("No Machine of the set is left.")
	}
}

// warnIfUnhealthyStays warns when a healthy Machine is deleted while one that needs attention stays.
func (c *consequences) warnIfUnhealthyStays(
	reporter *report.Reporter, members []machinesetrules.Member, toDelete []*machinev1.Machine,
) {
	needsAttention := func(m *machinev1.Machine) bool { return reporter.Machine(m, nil).Level.NeedsAttention() }
	n := slices.IndexFunc(members, func(m machinesetrules.Member) bool {
		return needsAttention(m.Machine) && !slices.Contains(toDelete, m.Machine)
	})
	if n >= 0 && slices.ContainsFunc(toDelete, func(m *machinev1.Machine) bool { return !needsAttention(m) }) {
		c.warn("%s needs attention, and stays while a healthy Machine goes. "+
			"To have it go first, annotate it with %s=true.", members[n].Machine.Name, mapi.DeleteAnnotation)
	}
}

func describePlacement(p placement) string {
	var text string
	if p.Type != "" {
		text += " of type " + p.Type
	}
	if p.Zone != "" {
		text += " in " + p.Zone
	}
	return text
}

func countMachines(n int) string {
	if n == 1 {
		return "1 Machine"
	}
	return fmt.Sprintf("%d Machines", n)
}
