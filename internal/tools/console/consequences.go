package console

import (
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

// maxVictims is how many Machines the confirmation of a scaling names.
const maxVictims = 8

// A consequence is one line of a confirmation.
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

// deletionConsequences follows the order of the deletion. set may be nil.
func deletionConsequences(m *machinev1.Machine, set *machinev1.MachineSet) consequences {
	var c consequences
	if mapi.IsControlPlane(m, nil) {
		c.warn("This Machine is part of the control plane. Make sure that etcd keeps its quorum without it.")
	}
	switch verdict := authority.OfMachine(m); {
	case verdict.API == authority.ClusterAPI && slices.Contains(m.Finalizers, convert.SyncFinalizer):
		c.warn(
			"Its twin is deleted too, and Cluster API terminates its instance. Whether its Node is drained first is up to Cluster API.",
		)
	case !verdict.Ours():
		c.warn(
			"Its authority is %s, so Muster does nothing. Cluster API may drain its Node and terminate its instance.",
			verdict.API,
		)
		return c
	case conditions.Get(m.Status.Conditions, conditions.Ready).Reason == conditions.InstanceContested:
		c.say(
			"The instance that it names belongs to another Machine, so neither that instance nor its Node is touched.")
	default:
		c.teardown(m, recordOf(m))
	}
	c.replacement(m, set)
	return c
}

func (c *consequences) teardown(m *machinev1.Machine, record launchrecord.Intent) {
	for _, hook := range hookFacts(m) {
		c.warn("The deletion waits until the %s hook %s is removed.", hook.Name, hook.Value)
	}
	node := m.Status.NodeRef
	_, skip := m.Annotations[mapi.SkipDrainAnnotation]
	switch {
	case node == nil:
		c.say("It has no Node, so there is nothing to drain.")
	case record.Instance.Gone():
		c.say("Node %s is not drained, because its pods ended with the instance.", node.Name)
	case skip:
		c.warn("Node %s is not drained, because of the annotation %s. Its pods end with the instance.", node.Name,
			mapi.SkipDrainAnnotation)
	default:
		c.say("Node %s is cordoned and its pods are evicted, as their disruption budgets allow.", node.Name)
	}
	switch id := ptr.Deref(m.Spec.ProviderID, ""); {
	case record.Instance.Gone():
		c.say("Its instance is already gone. Whatever was created for it is deleted.")
	case id == "":
		c.say("Any instance that was launched for it is terminated.")
	default:
		c.say("Instance %s is terminated, and what is on its own disks is lost. This cannot be undone.",
			instanceName(id))
	}
	if unique := conditions.Get(m.Status.Conditions, conditions.InstanceUnique); unique.Message != "" {
		c.warn("Its duplicates are terminated too: %s.", unique.Message)
	}
	if node != nil {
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
		c.say("MachineSet %s creates a replacement at once, to stay at %s.", set.Name, machines(mapi.Replicas(set)))
	}
}

// scaleConsequences takes a nil policy for a set without one.
func scaleConsequences(set, scaled *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy, f forecast) consequences {
	members, replicas := f.members, mapi.Replicas(scaled)
	_, invalid := machinesetrules.Selector(scaled)
	var c consequences
	switch verdict, change := authority.OfSet(set), replicas-len(members); {
	case replicas == mapi.Replicas(set):
		c.say("The set already asks for %s.", machines(replicas))
		return c
	case !verdict.Ours():
		c.warn("Its authority is %s, so Muster does not act on the new number.", verdict.API)
	case set.DeletionTimestamp != nil:
		c.warn("The set is being deleted, so the new number has no effect.")
	case invalid != nil:
		c.warn("Nothing happens until the set is corrected: %v.", invalid)
	case policy != nil && (len(policy.Spec.Zones) > 0 || policy.Spec.Fallback != nil ||
		len(members) != mapi.Replicas(set) || report.UnderWay(policy)):
		c.governed(replicas - mapi.Replicas(set))
	case change > 0:
		c.say("The set creates %s%s. Your cloud bills for each instance.", machines(change),
			describe(place(nil, set.Spec.Template.Spec)))
	case change < 0:
		c.shrink(scaled, f, -change)
	default:
		c.say("The set has %s already, so none is created or deleted.", machines(len(members)))
	}
	if replicas < mapi.Replicas(set) && (machinesetrules.MakesControlPlane(set) ||
		slices.ContainsFunc(members, machinesetrules.Member.InControlPlane)) {
		c.warn("This set is part of the control plane. Make sure that etcd keeps its quorum with %s in it.",
			machines(replicas))
	}
	if machinesetrules.Leaps(len(members), replicas) {
		c.warn("That is a leap from %d to %d Machines. Check the number.", len(members), replicas)
	}
	if bounds := autoscalerRange(set); bounds != "" {
		c.warn("The cluster autoscaler manages this set, from %s, and may change the number again.", bounds)
	}
	return c
}

// governed names no type, zone or victim, because a policy chooses them as it goes.
func (c *consequences) governed(change int) {
	if change > 0 {
		c.say(
			"The set grows by %s, of the types and in the zones that its policy chooses. Your cloud bills for each instance.",
			machines(change),
		)
		return
	}
	c.say("The set shrinks by %s: each Node is drained, and each instance terminated. This cannot be undone.",
		machines(-change))
	c.say("Its policy picks them. Any that is annotated with %s=true goes first.", mapi.DeleteAnnotation)
}

func (c *consequences) shrink(scaled *machinev1.MachineSet, f forecast, surplus int) {
	if f.step.Wait.Reason != "" && !f.blind {
		c.warn("The set %s.", f.step.Wait.Message)
		if surplus = len(f.step.Delete); surplus == 0 {
			return
		}
	}
	c.say("The set deletes %s: each Node is drained, and each instance terminated. This cannot be undone.",
		machines(surplus))
	members, victims := f.members, f.step.Delete
	// The original writes no Ready condition, and picks its own.
	if len(victims) > 0 && !f.blind && conditions.Get(scaled.Status.Conditions, conditions.Ready).Status != "" {
		var names []string
		for _, m := range victims[:min(len(victims), maxVictims)] {
			names = append(names, m.Name)
		}
		slices.Sort(names)
		if surplus > len(names) {
			names = append(names, fmt.Sprintf("and %d more", surplus-len(names)))
		}
		c.say("As things stand, it picks %s.", strings.Join(names, ", "))
		if len(victims) == surplus {
			c.survivors(members, victims)
		}
	}
	if surplus == len(members) {
		c.warn("No Machine of the set is left.")
	}
}

// survivors warns when healthy Machines go while troubled ones stay.
func (c *consequences) survivors(members []machinesetrules.Member, victims []*machinev1.Machine) {
	troubled := func(m *machinev1.Machine) bool { return report.Machine(m, nil).Level.NeedsAttention() }
	n := slices.IndexFunc(members, func(m machinesetrules.Member) bool {
		return troubled(m.Machine) && !slices.Contains(victims, m.Machine)
	})
	if n >= 0 && slices.ContainsFunc(victims, func(m *machinev1.Machine) bool { return !troubled(m) }) {
		c.warn(
			"%s needs attention, and stays while a healthy Machine goes. To have it go first, annotate it with %s=true.",
			members[n].Machine.Name,
			mapi.DeleteAnnotation,
		)
	}
}

func describe(p placement) string {
	var text string
	if p.Type != "" {
		text += " of type " + p.Type
	}
	if p.Zone != "" {
		text += " in " + p.Zone
	}
	return text
}

func machines(n int) string {
	if n == 1 {
		return "1 Machine"
	}
	return fmt.Sprintf("%d Machines", n)
}
