package rules

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// machineRules apply to a Machine that exists. Each rule reports whether it planned a write. When
// none has anything to write, the mirror is up to date, and conclude takes the hand-over a step further.
var machineRules = []func(*machinePass) bool{
	(*machinePass).unpairWhileMirroringOff,
	(*machinePass).pauseMirror,
	(*machinePass).removeLeftovers,

	// Before finishHandOver may unpause a twin, the twin needs its InfraMachine, any deletion of
	// the Machine, and its user data.
	(*machinePass).ensureInfraMachine,
	(*machinePass).deleteUnderClusterAPI,
	(*machinePass).syncUserData,
	(*machinePass).finishHandOver,
	(*machinePass).deleteUnderMachineAPI,

	(*machinePass).createTwin,
	(*machinePass).markPair,
	(*machinePass).syncOwners,
	(*machinePass).copyToTwin,
	(*machinePass).copyStatusToTwin,
	(*machinePass).copyFromTwin,
}

var machineKind = kind{
	noun:         "Machine",
	toCAPI:       conditions.FailedToConvertMAPIMachineToCAPI,
	toMAPI:       conditions.FailedToConvertCAPIMachineToMAPI,
	createTwin:   conditions.FailedToCreateCAPIMachine,
	updateTwin:   conditions.FailedToUpdateCAPIMachine,
	updateObject: conditions.FailedToUpdateMAPIMachine,
	updateInfra:  conditions.FailedToUpdateCAPIInfraMachine,
}

type machinePass struct {
	pass
	in MachinePair
}

// DecideMachine returns the plan for one Machine and its twin.
func DecideMachine(in MachinePair) Plan {
	p := &machinePass{newPass(in.Environment, machineKind, in.References()), in}
	p.findParts()
	if in.Machine == nil {
		p.decideWithoutMachine()
		return p.plan
	}
	p.setObject(in.Machine)
	if p.notOursToMirror() || p.removeRestoredFinalizers() {
		return p.plan
	}
	p.hideTwinIfUnavailable(mapi.ProviderID(in.Machine) != "")
	if p.twin != nil && p.infraIsUnrelated() {
		p.hideTwin(p.source() == authority.ClusterAPI, p.infraInTheWay())
	}
	if runRules(p, machineRules) && in.RefusedWrite == nil {
		return p.plan
	}
	if p.copiesFromTwin() {
		next := p.next.(*machinev1.Machine)
		next.Status = p.convert.MachineStatusFromCAPI(in.Twin, in.Infra, next, p.Now)
	}
	if s := p.state(); p.twin != nil && s.Requested != s.Source() {
		p.handOverWait = p.cannotHandOver(s.Requested)
	}
	return p.conclude(p.twinReady)
}

func (p *machinePass) findParts() {
	twin, infra := p.in.Twin, p.in.Infra
	if twin == nil {
		return
	}
	p.twin = twin
	if infra != nil {
		c := infra.Status.Condition(clusterv1.PausedCondition)
		p.parts = append(p.parts, newPart(infra, infra.Kind, c.Status, c.ObservedGeneration))
	}
	c := conditionOf(twin.Status.Conditions, clusterv1.PausedCondition)
	p.parts = append(p.parts, newPart(twin, "Cluster API Machine", c.Status, c.ObservedGeneration))
}

// infraIsUnrelated reports whether the InfraMachine that the twin names belongs to something else.
func (p *machinePass) infraIsUnrelated() bool {
	switch infra := p.in.Infra; {
	case infra == nil:
		return false
	case annotated(infra, PairAnnotation):
		return !p.Marked(infra)
	default:
		return pausedByMuster(p.twin) && !metav1.IsControlledBy(infra, p.twin)
	}
}

func (p *machinePass) infraInTheWay() *wait {
	return blockedBy(conditions.TwinConflict,
		"%s %s/%s exists, and is not this Machine's", p.in.Infra.Kind, p.Namespace, p.in.Infra.Name)
}

func (p *machinePass) syncUserData() bool {
	return p.twin != nil && p.copyUserData(p.in.References().UserData, mapi.ProviderID(p.in.Machine) == "")
}

// cannotHandOver returns what keeps the other API from taking the Machine as it is, or nil. Either
// API launches an instance for a Machine without a providerID, so no launch may be in doubt.
func (p *machinePass) cannotHandOver(to machinev1.MachineAuthority) *wait {
	if to == authority.ClusterAPI {
		//plant:launch-in-flight
		return cmp.Or(p.launchUnsettled(), p.twinUnseen())
	}
	provisioned := ptr.Deref(p.in.Twin.Status.Initialization.InfrastructureProvisioned, false)
	if provisioned && mapi.ProviderID(p.in.Machine) != "" {
		return nil
	}
	w := routineWait(conditions.InstanceUnsettled,
		"Cluster API has not provisioned its instance yet, and may have a launch in flight")
	// The twin has to run in order to finish, so a hand-over that has paused it is undone.
	w.blocks = true
	return w
}

func (p *machinePass) launchUnsettled() *wait {
	if why := HandOverBlocker(p.in.Machine, p.Providers, p.Platform); why != "" {
		return blockedBy(conditions.HandOverBlocked, "%s", why)
	}
	record := machinerules.Parse(p.in.Machine, p.Providers, p.Platform).Record
	switch stage := record.Stage; {
	case stage == launchrecord.Closed && record.SideResources:
		return routineWait(conditions.InstanceUnsettled,
			"a refused launch may have left resources that Cluster API would never release")
	case stage == launchrecord.Unverified:
		return routineWait(conditions.InstanceUnsettled, "the instance that it names has not been found yet")
	case stage != launchrecord.None && stage != launchrecord.Closed && stage != launchrecord.Born:
		return routineWait(conditions.InstanceUnsettled,
			"a launch is under way; the hand-over begins once its instance runs, or it comes to nothing")
	}
	return nil
}

// HandOverBlocker says why Cluster API must not take a Machine's instance, however well the Machine
// converts, or returns "". Waiting cures none of these reasons.
func HandOverBlocker(m *machinev1.Machine, providers cloud.Providers, platform cloud.Platform) string {
	if value, ok := m.Annotations[launchrecord.Annotation]; ok {
		if _, err := launchrecord.Decode(value); err != nil {
			return "annotation " + launchrecord.Annotation + " cannot be read, so a launch may be in flight"
		}
	}
	parsed := machinerules.Parse(m, providers, platform)
	switch {
	case mapi.IsFailed(m) || parsed.Record.Stage == launchrecord.Lost:
		return "the Machine has failed, and Cluster API could only replace its instance; delete it instead"
	case conditions.Get(m.Status.Conditions, machinev1.InstanceExistsCondition).Reason == conditions.InstanceContested:
		return "the instance that it names is another Machine's"
	case slices.ContainsFunc(parsed.Record.Duplicates, func(d launchrecord.OwnedInstance) bool { return !d.Gone() }):
		return "it has duplicate instances, which Cluster API would never terminate"
	}
	return parsed.SpecDrift()
}

// twinReady returns the Ready condition of a Machine that Cluster API runs.
func (p *machinePass) twinReady() machinev1.Condition {
	status := p.in.Twin.Status
	list := status.Conditions
	ready := conditionOf(list, clusterv1.MachineReadyCondition)
	switch failure := p.next.(*machinev1.Machine).Status.ErrorMessage; {
	case p.eitherDeleted():
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIDeleting,
			withDetail("Cluster API is deleting it", list, clusterv1.MachineDeletingCondition))
	case failure != nil:
		return conditions.False(conditions.Ready, conditions.ClusterAPINotReady, *failure)
	case ready.Type == "" || conditionOf(list, clusterv1.PausedCondition).Status != metav1.ConditionFalse:
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking,
			"Cluster API has not reported on it yet")
	case ready.Status == metav1.ConditionTrue:
		return conditions.True(conditions.Ready, conditions.ClusterAPIReady, "")
	case status.NodeRef.Name == "":
		return conditions.NotYet(conditions.Ready, conditions.ClusterAPIWorking,
			withDetail("Cluster API is provisioning it", list, ready.Type))
	}
	message := withDetail("Cluster API says that it is not ready", list, ready.Type)
	if ready.Status == metav1.ConditionUnknown {
		return conditions.Unknown(conditions.Ready, conditions.ClusterAPINotReady, message)
	}
	return conditions.False(conditions.Ready, conditions.ClusterAPINotReady, message)
}
