package rules

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// machineRules apply to a Machine that exists. When none has anything to write, the
// copy is true, and conclude takes the hand-over a step further.
var machineRules = []func(*machinePass) bool{
	(*machinePass).switchedOff,
	(*machinePass).mirrorAwake,
	(*machinePass).leftoversInTheWay,

	// A twin is whole, and knows whether it is deleted, before it may be unpaused.
	(*machinePass).infraUnfit,
	(*machinePass).deletionUnderClusterAPI,
	(*machinePass).userDataOutdated,
	(*machinePass).authoritySettling,
	(*machinePass).deletionUnderMachineAPI,

	(*machinePass).twinMissing,
	(*machinePass).unpaired,
	(*machinePass).ownersDiffer,
	(*machinePass).twinOutdated,
	(*machinePass).twinStatusOutdated,
	(*machinePass).mirrorOutdated,
}

var machineKind = kind{
	noun:   "Machine",
	toCAPI: conditions.FailedToConvertMAPIMachineToCAPI, toMAPI: conditions.FailedToConvertCAPIMachineToMAPI,
	create: conditions.FailedToCreateCAPIMachine, update: conditions.FailedToUpdateCAPIMachine,
	updateOwn: conditions.FailedToUpdateMAPIMachine, updateInfra: conditions.FailedToUpdateCAPIInfraMachine,
}

type machinePass struct {
	pass
	in MachinePair
}

// DecideMachine returns the plan for one Machine and its twin.
func DecideMachine(in MachinePair) Plan {
	p := &machinePass{newPass(in.Scene, machineKind, in.Setting()), in}
	p.findParts()
	if in.Machine == nil {
		p.twinAlone()
		return p.plan
	}
	if p.take(in.Machine); p.notOursToMirror() {
		return p.plan
	}
	p.survey(providerIDOf(in.Machine) != "")
	if p.twin != nil && p.infraForeign() {
		p.hide(p.source() == authority.ClusterAPI, p.infraInTheWay())
	}
	if first(p, machineRules) && in.Refusal == nil {
		return p.plan
	}
	if s := p.standing(); p.twin != nil {
		if s.Source() == authority.ClusterAPI && s.LetGo {
			next := p.next.(*machinev1.Machine)
			next.Status = p.convert.MachineStatusFromCAPI(in.Twin, in.Infra, next, p.Now)
		}
		if s.Requested != s.Source() {
			p.obstacle = p.handOverObstacle(s.Requested)
		}
	}
	return p.conclude(p.twinReady)
}

func (p *machinePass) findParts() {
	if i := p.in.Infra; i != nil {
		c := i.Status.Condition(clusterv1.PausedCondition)
		p.parts = append(p.parts, newPart(i, i.Kind, c.Status, c.ObservedGeneration))
	}
	if t := p.in.Twin; t != nil {
		c := conditionOf(t.Status.Conditions, clusterv1.PausedCondition)
		p.twin, p.parts = t, append(p.parts, newPart(t, "Cluster API Machine", c.Status, c.ObservedGeneration))
	} else {
		p.parts = nil
	}
}

func (p *machinePass) infraForeign() bool {
	i := p.in.Infra
	if i == nil || annotated(i, PairAnnotation) {
		return i != nil && !p.Marked(i)
	}
	return held(p.twin) && !metav1.IsControlledBy(i, p.twin)
}

func (p *machinePass) infraInTheWay() *finding {
	return found(conditions.TwinConflict, "%s %s/%s exists, and is not this Machine's", p.in.Infra.Kind, p.Namespace,
		p.in.Infra.Name)
}

func providerIDOf(m *machinev1.Machine) string { return ptr.Deref(m.Spec.ProviderID, "") }

func (p *machinePass) userDataOutdated() bool {
	return p.twin != nil && p.copyUserData(p.in.Setting().UserData, providerIDOf(p.in.Machine) == "")
}

// handOverObstacle returns what keeps the other API from taking the Machine as it is.
// Either would launch for a Machine without a providerID, so no launch may be in doubt.
func (p *machinePass) handOverObstacle(to machinev1.MachineAuthority) *finding {
	if to == authority.ClusterAPI {
		//plant:launch-in-flight
		return cmp.Or(p.launchUnsettled(), p.twinUnseen())
	}
	if providerIDOf(p.in.Machine) != "" && ptr.Deref(p.in.Twin.Status.Initialization.InfrastructureProvisioned, false) {
		return nil
	}
	w := awaited(conditions.InstanceUnsettled,
		"Cluster API has not provisioned its instance yet, and may have a launch in flight")
	w.blocks = true
	return w
}

func (p *machinePass) launchUnsettled() *finding {
	if why := Unfit(p.in.Machine, p.Providers, p.Platform); why != "" {
		return found(conditions.HandOverBlocked, "%s", why)
	}
	switch i := machinerules.Read(p.in.Machine, p.Providers, p.Platform).Intent; {
	case i.Stage == launchrecord.Closed && i.SideResources:
		return awaited(conditions.InstanceUnsettled,
			"a refused launch may have left resources that Cluster API would never release")
	case i.Stage == launchrecord.Claimed:
		return awaited(conditions.InstanceUnsettled, "the instance that it names has not been found yet")
	case i.Stage != launchrecord.None && i.Stage != launchrecord.Closed && i.Stage != launchrecord.Born:
		return awaited(conditions.InstanceUnsettled,
			"a launch is under way; the hand-over begins once its instance runs, or it comes to nothing")
	}
	return nil
}

// Unfit says why Cluster API must not take a Machine's instance, however well the
// Machine converts, or returns "". Waiting does not cure it.
func Unfit(m *machinev1.Machine, providers cloud.Providers, platform cloud.Platform) string {
	if value, ok := m.Annotations[launchrecord.Annotation]; ok {
		if _, err := launchrecord.Decode(value); err != nil {
			return "annotation " + launchrecord.Annotation + " cannot be read, so a launch may be in flight"
		}
	}
	s := machinerules.Read(m, providers, platform)
	switch {
	case ptr.Deref(m.Status.Phase, "") == machinev1.PhaseFailed || s.Intent.Stage == launchrecord.Lost:
		return "the Machine has failed, and Cluster API could only replace its instance; delete it instead"
	case conditions.Get(m.Status.Conditions, machinev1.InstanceExistsCondition).Reason == conditions.InstanceContested:
		return "the instance that it names is another Machine's"
	case slices.ContainsFunc(s.Intent.Duplicates, func(h launchrecord.Held) bool { return !h.Gone() }):
		return "it has duplicate instances, which Cluster API would never terminate"
	}
	return s.Astray()
}

func (p *machinePass) twinReady() machinev1.Condition {
	status := p.in.Twin.Status
	list := status.Conditions
	ready := conditionOf(list, clusterv1.MachineReadyCondition)
	switch failure := p.next.(*machinev1.Machine).Status.ErrorMessage; {
	case p.deleting():
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIDeleting,
			quoting("Cluster API is deleting it", list, clusterv1.MachineDeletingCondition))
	case failure != nil:
		return conditions.False(conditions.Ready, conditions.ClusterAPINotReady, *failure)
	case ready.Type == "" || conditionOf(list, clusterv1.PausedCondition).Status != metav1.ConditionFalse:
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking,
			"Cluster API has not reported on it yet")
	case ready.Status == metav1.ConditionTrue:
		return conditions.True(conditions.Ready, conditions.ClusterAPIReady, "")
	case status.NodeRef.Name == "":
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking,
			quoting("Cluster API is provisioning it", list, ready.Type))
	}
	c := conditions.False(conditions.Ready, conditions.ClusterAPINotReady,
		quoting("Cluster API says that it is not ready", list, ready.Type))
	if ready.Status == metav1.ConditionUnknown {
		c.Status, c.Severity = corev1.ConditionUnknown, ""
	}
	return c
}
