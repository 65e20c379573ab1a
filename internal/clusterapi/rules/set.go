package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// setRules are machineRules for a MachineSet.
var setRules = []func(*setPass) bool{
	(*setPass).switchedOff,
	(*setPass).mirrorAwake,

	(*setPass).userDataOutdated,
	(*setPass).authoritySettling,
	(*setPass).deletionUnderMachineAPI,
	(*setPass).deletionUnderClusterAPI,

	(*setPass).unpaired,
	(*setPass).twinOutdated,
	(*setPass).twinStatusOutdated,
	(*setPass).mirrorOutdated,
}

var setKind = kind{
	noun:   setNoun,
	toCAPI: conditions.FailedToConvertMAPIMachineSetToCAPI, toMAPI: conditions.FailedToConvertCAPIMachineSetToMAPI,
	create: conditions.FailedToCreateCAPIMachineSet, update: conditions.FailedToUpdateCAPIMachineSet,
	updateOwn: conditions.FailedToUpdateMAPIMachineSet, updateInfra: conditions.FailedToUpdateCAPIInfraMachineTemplate,
}

type setPass struct {
	pass
	in SetPair
}

// DecideSet returns the plan for one MachineSet and its twin.
func DecideSet(in SetPair) Plan {
	p := &setPass{newPass(in.Scene, setKind, in.Setting()), in}
	if t := in.Twin; t != nil {
		c := conditionOf(t.Status.Conditions, clusterv1.PausedCondition)
		p.twin, p.parts = t, []part{newPart(t, "Cluster API MachineSet", c.Status, c.ObservedGeneration)}
	}
	if in.Set == nil {
		p.twinAlone()
		return p.plan
	}
	if p.take(in.Set); p.notOursToMirror() {
		return p.plan
	}
	p.survey(false)
	if first(p, setRules) && in.Refusal == nil {
		return p.plan
	}
	if s := p.standing(); p.twin != nil {
		if s.Source() == authority.ClusterAPI && s.LetGo {
			next := p.next.(*machinev1.MachineSet)
			next.Status = convert.SetStatusFromCAPI(in.Twin, next)
		}
		if s.Requested != s.Source() {
			p.obstacle = p.handOverObstacle(s.Requested)
		}
	}
	return p.conclude(p.twinReady)
}

// NeedsMembers reports whether Machines and Twins must be observed, after the sets.
func (in SetPair) NeedsMembers() bool {
	if in.Set == nil {
		return in.Twin != nil && held(in.Twin)
	}
	l := ledgerOf(in.Set)
	return deleted(in.Set) && paired(in.Set) || in.Twin != nil && (deleted(in.Twin) || l.requested != *l.api)
}

func (p *setPass) userDataOutdated() bool {
	return p.twin != nil && p.copyUserData(p.in.Setting().UserData, true)
}

func (p *setPass) handOverObstacle(to machinev1.MachineAuthority) *finding {
	if to == authority.ClusterAPI {
		return cmp.Or(p.membersDiffer(), p.templateWouldIntrude(), p.twinUnseen())
	}
	return p.membersDiffer()
}

// membersDiffer holds a set back until the other API would count the same Machines.
// With fewer it would launch more, and with more it would delete some.
func (p *setPass) membersDiffer() *finding {
	set, twin := p.in.Set, p.in.Twin
	if _, err := machinesetrules.Selector(set); err != nil {
		return found(conditions.HandOverBlocked, "%v", err)
	}
	twinSelector, err := metav1.LabelSelectorAsSelector(&twin.Spec.Selector)
	if err != nil {
		return found(conditions.HandOverBlocked, "its twin's spec.selector: %v", err)
	}
	sides := map[string]int{}
	for _, m := range machinesetrules.Members(set, p.in.Machines) {
		sides[m.Name]++
	}
	for _, m := range p.in.Twins {
		owner := metav1.GetControllerOfNoCopy(m)
		if deleted(m) || owner != nil && owner.UID != twin.UID || !twinSelector.Matches(labels.Set(m.Labels)) {
			continue
		}
		// Cluster API counts from a cache, which has a Machine once it has reported on it.
		if seen := len(m.Status.Conditions) > 0; seen || sides[m.Name] == 0 || p.source() == authority.ClusterAPI {
			sides[m.Name]++
		}
	}
	var odd []string
	for name, n := range sides {
		if n == 1 {
			odd = append(odd, name)
		}
	}
	if len(odd) == 0 {
		return nil
	}
	slices.Sort(odd)
	return awaited(conditions.MembersNotMirrored, "only one of the two APIs counts these Machines yet: %s",
		strings.Join(odd, ", "))
}

// templateWouldIntrude keeps a hand-over from evicting pods, or bringing a removed hook
// back: Cluster API applies a set's template to the Machines that it already has.
func (p *setPass) templateWouldIntrude() *finding {
	template := p.in.Twin.Spec.Template
	var gains []string
	for _, m := range p.in.Twins {
		if deleted(m) || !metav1.IsControlledBy(m, p.twin) {
			continue
		}
		for _, taint := range template.Spec.Taints {
			if !slices.Contains(m.Spec.Taints, taint) {
				gains = append(gains, m.Name+" the taint "+taint.Key)
			}
		}
		for key := range template.Annotations {
			if point, hook, _ := strings.Cut(key, "/"); !annotated(m, key) &&
				(point == clusterv1.PreDrainDeleteHookAnnotationPrefix ||
					point == clusterv1.PreTerminateDeleteHookAnnotationPrefix) {
				gains = append(gains, m.Name+" the hook "+hook)
			}
		}
	}
	if len(gains) == 0 {
		return nil
	}
	slices.Sort(gains)
	return found(conditions.HandOverBlocked, "change the template or these Machines, for Cluster API would give %s",
		strings.Join(gains, ", "))
}

func (p *setPass) twinReady() machinev1.Condition {
	twin, status := p.in.Twin, p.next.(*machinev1.MachineSet).Status
	list, want := twin.Status.Conditions, ptr.Deref(twin.Spec.Replicas, 1)
	switch {
	case p.deleting():
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIDeleting,
			quoting("Cluster API is deleting it", list, clusterv1.MachineSetDeletingCondition))
	case conditionOf(list, clusterv1.PausedCondition).Status != metav1.ConditionFalse:
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking,
			"Cluster API has not reported on it yet")
	case status.Replicas == want && status.ReadyReplicas == want:
		return conditions.True(conditions.Ready, conditions.ClusterAPIReady, "")
	}
	return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking, quoting(
		fmt.Sprintf("has %d Machines, %d of them ready, and wants %d", status.Replicas, status.ReadyReplicas, want),
		list,
		clusterv1.MachineSetScalingUpCondition,
		clusterv1.MachineSetScalingDownCondition,
		clusterv1.MachineSetMachinesReadyCondition,
	))
}
