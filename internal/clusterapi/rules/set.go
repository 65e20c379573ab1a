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

// setRules apply to a MachineSet that exists, in the same way as machineRules apply to a Machine.
var setRules = []func(*setPass) bool{
	(*setPass).unpairWhileMirroringOff,
	(*setPass).pauseMirror,

	(*setPass).syncUserData,
	(*setPass).finishHandOver,
	(*setPass).deleteUnderMachineAPI,
	(*setPass).deleteUnderClusterAPI,

	(*setPass).markPair,
	(*setPass).copyToTwin,
	(*setPass).copyStatusToTwin,
	(*setPass).copyFromTwin,
}

var setKind = kind{
	noun:         setNoun,
	toCAPI:       conditions.FailedToConvertMAPIMachineSetToCAPI,
	toMAPI:       conditions.FailedToConvertCAPIMachineSetToMAPI,
	createTwin:   conditions.FailedToCreateCAPIMachineSet,
	updateTwin:   conditions.FailedToUpdateCAPIMachineSet,
	updateObject: conditions.FailedToUpdateMAPIMachineSet,
	updateInfra:  conditions.FailedToUpdateCAPIInfraMachineTemplate,
}

type setPass struct {
	pass
	in SetPair
}

// DecideSet returns the plan for one MachineSet and its twin.
func DecideSet(in SetPair) Plan {
	p := &setPass{newPass(in.Environment, setKind, in.References()), in}
	if twin := in.Twin; twin != nil {
		c := conditionOf(twin.Status.Conditions, clusterv1.PausedCondition)
		p.twin = twin
		p.parts = []part{newPart(twin, "Cluster API MachineSet", c.Status, c.ObservedGeneration)}
	}
	if in.Set == nil {
		p.decideWithoutSet()
		return p.plan
	}
	p.setObject(in.Set)
	if p.notOursToMirror() || p.removeRestoredFinalizers() {
		return p.plan
	}
	p.hideTwinIfUnavailable(false)
	if runRules(p, setRules) && in.RefusedWrite == nil {
		return p.plan
	}
	if p.copiesFromTwin() {
		next := p.next.(*machinev1.MachineSet)
		next.Status = convert.SetStatusFromCAPI(in.Twin, next)
	}
	if s := p.state(); p.twin != nil && s.Requested != s.Source() {
		p.handOverWait = p.cannotHandOver(s.Requested)
	}
	return p.conclude(p.twinReady)
}

func (p *setPass) syncUserData() bool {
	return p.twin != nil && p.copyUserData(p.in.References().UserData, true)
}

// cannotHandOver returns what keeps the other API from taking the set as it is, or nil.
func (p *setPass) cannotHandOver(to machinev1.MachineAuthority) *wait {
	if to == authority.ClusterAPI {
		return cmp.Or(p.membersDiffer(), p.templateWouldChangeMembers(), p.twinUnseen())
	}
	return p.membersDiffer()
}

// membersDiffer makes a hand-over wait until both APIs count the same Machines. If the API that
// takes over counted fewer, it would launch more. If it counted more, it would delete some.
func (p *setPass) membersDiffer() *wait {
	set, twin := p.in.Set, p.in.Twin
	if _, err := machinesetrules.Selector(set); err != nil {
		return blockedBy(conditions.HandOverBlocked, "%v", err)
	}
	twinSelector, err := metav1.LabelSelectorAsSelector(&twin.Spec.Selector)
	if err != nil {
		return blockedBy(conditions.HandOverBlocked, "its twin's spec.selector: %v", err)
	}
	apisCounting := map[string]int{}
	for _, m := range machinesetrules.Members(set, p.in.Machines) {
		apisCounting[m.Name]++
	}
	for _, m := range p.in.Twins {
		owner := metav1.GetControllerOfNoCopy(m)
		hasOtherOwner := owner != nil && owner.UID != twin.UID
		if deleted(m) || hasOtherOwner || !twinSelector.Matches(labels.Set(m.Labels)) {
			continue
		}
		// Cluster API counts from a cache. Only a condition on a Machine proves that the cache has that Machine.
		inCache := len(m.Status.Conditions) > 0
		if inCache || apisCounting[m.Name] == 0 || p.source() == authority.ClusterAPI {
			apisCounting[m.Name]++
		}
	}
	var countedByOne []string
	for name, n := range apisCounting {
		if n == 1 {
			countedByOne = append(countedByOne, name)
		}
	}
	if len(countedByOne) == 0 {
		return nil
	}
	slices.Sort(countedByOne)
	return routineWait(conditions.MembersNotMirrored,
		"only one of the two APIs counts these Machines yet: %s", strings.Join(countedByOne, ", "))
}

// templateWouldChangeMembers keeps a hand-over from evicting pods with a new taint, or bringing a
// removed hook back. Cluster API applies a set's template to the Machines that the set already has.
func (p *setPass) templateWouldChangeMembers() *wait {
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
			prefix, hook, _ := strings.Cut(key, "/")
			isHook := prefix == clusterv1.PreDrainDeleteHookAnnotationPrefix ||
				prefix == clusterv1.PreTerminateDeleteHookAnnotationPrefix
			if isHook && !annotated(m, key) {
				gains = append(gains, m.Name+" the hook "+hook)
			}
		}
	}
	if len(gains) == 0 {
		return nil
	}
	slices.Sort(gains)
	return blockedBy(conditions.HandOverBlocked,
		"change the template or these Machines, for Cluster API would give %s", strings.Join(gains, ", "))
}

// twinReady returns the Ready condition of a set that Cluster API runs.
func (p *setPass) twinReady() machinev1.Condition {
	status := p.next.(*machinev1.MachineSet).Status
	list := p.in.Twin.Status.Conditions
	want := ptr.Deref(p.in.Twin.Spec.Replicas, 1)
	switch {
	case p.eitherDeleted():
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIDeleting,
			withDetail("Cluster API is deleting it", list, clusterv1.MachineSetDeletingCondition))
	case conditionOf(list, clusterv1.PausedCondition).Status != metav1.ConditionFalse:
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking,
			"Cluster API has not reported on it yet")
	case status.Replicas == want && status.ReadyReplicas == want:
		return conditions.True(conditions.Ready, conditions.ClusterAPIReady, "")
	}
	counts := fmt.Sprintf("has %d Machines, %d of them ready, and wants %d",
		status.Replicas, status.ReadyReplicas, want)
	message := withDetail(counts, list, clusterv1.MachineSetScalingUpCondition,
		clusterv1.MachineSetScalingDownCondition, clusterv1.MachineSetMachinesReadyCondition)
	return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking, message)
}
