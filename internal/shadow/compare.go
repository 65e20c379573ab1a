package shadow

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A comparison sets a Machine as the cluster stores it beside Muster's plan for it. Its methods are pure.
type comparison struct {
	stored    *machinev1.Machine
	in        machinerules.Input
	plan      machinerules.Plan
	providers cloud.Providers
}

// result returns what the plan amounts to. previous is the Machine's last result.
func (c comparison) result(previous result) (r result) {
	if !c.in.Parsed.Authority.Ours() {
		return r
	}
	if c.in.NeedsRead() {
		r.inventory = c.in.Parsed.InventoryKey()
		if seen := c.in.Observation; !seen.Read || seen.Err != nil {
			// A cloud that cannot be read ends no disagreement.
			r.actions, r.disagreements = previous.actions, previous.disagreements
			r.waits = c.waitFor("the cloud has not answered yet")
			r.unsettled = seen.Err == nil || seen.Err.Class == cloud.Throttled || seen.Err.Class == cloud.Unknown
			if seen.Err != nil {
				r.unreadable, r.waits = seen.Err.Message, c.waitFor("cannot read the cloud: "+seen.Err.Message)
			}
			return r
		}
	}
	record, _ := launchrecord.OwnedBy(c.plan.Machine)
	r.actions, r.disagreements = c.actions(record), c.disagreements(record)
	if c.undecided() {
		r.waits = c.waitFor(c.ready().Message)
		// A search for an instance to adopt takes one read, and a kubelet's silence is proved in seconds.
		r.unsettled = c.ready().Reason == conditions.Launching || c.ready().Reason == conditions.InstanceMissing
	}
	adopts := slices.ContainsFunc(r.actions, func(a Action) bool { return a.Verb == Adopt })
	if adopts && len(record.Memberships) > 0 && !c.deleting() {
		r.waits = c.waitFor("Muster would add its instance to any of its load balancers that lacks it, " +
			"and a forecast does not read those")
	}
	reading := slices.ContainsFunc(c.plan.Calls, func(call machinerules.Call) bool { return !changes(call) })
	r.unsettled = r.unsettled || reading || c.in.CallInFlight
	return r
}

func (c comparison) ready() machinev1.Condition { return conditions.ReadyOf(c.plan.Machine) }

func (c comparison) deleting() bool { return c.plan.Machine.DeletionTimestamp != nil }

func (c comparison) instanceShown() bool {
	exists := conditions.Get(c.plan.Machine.Status.Conditions, machinev1.InstanceExistsCondition)
	return exists.Status == corev1.ConditionTrue
}

// newlyFailed reports whether Muster would fail a Machine that the cluster does not show as Failed.
func (c comparison) newlyFailed() bool {
	return mapi.IsFailed(c.plan.Machine) && !mapi.IsFailed(c.stored)
}

// undecided reports whether Muster has yet to learn what becomes of the Machine, or cannot manage it.
func (c comparison) undecided() bool {
	switch ready := c.ready(); {
	case mapi.IsFailed(c.plan.Machine),
		plans(c.plan, machinerules.Launch),
		ready.Reason == conditions.InstanceContested:
		return false
	case c.deleting():
		return ready.Reason == conditions.InstanceMissing || ready.Reason == conditions.LaunchUnsettled
	default:
		return ready.Status == corev1.ConditionUnknown || !c.instanceShown()
	}
}

func (c comparison) waitFor(message string) []wait {
	return []wait{{kind: "Machine", key: keyOf(c.stored), message: message}}
}

// instanceName returns the ID by which the Machine's status would show an instance.
func (c comparison) instanceName(owned launchrecord.OwnedInstance) string {
	if i, shown := c.in.Observation.Find(cloud.Ref{ID: owned.ID}); shown && owned.ID != "" {
		return i.StatusID
	}
	return cmp.Or(c.status(c.plan.Machine).ID, owned.ProviderID, owned.ID)
}

// status decodes a Machine's providerStatus.
func (c comparison) status(m *machinev1.Machine) cloud.Status {
	provider := c.providers.Named(c.in.Parsed.Record.Account.Provider)
	if provider == nil || m.Status.ProviderStatus == nil {
		return cloud.Status{}
	}
	return provider.Traits().Status.Read(m.Status.ProviderStatus.Raw)
}

// actions returns the changes that the plan makes to the stored Machine, its Node and its instances.
func (c comparison) actions(record launchrecord.Record) (actions []Action) {
	add := func(verb Verb, instance, message string) {
		actions = append(actions, actionOn(c.stored, verb, instance, message))
	}
	before, _ := launchrecord.OwnedBy(c.stored)
	recorded := before.Machine.UID == c.stored.UID && before.Stage != launchrecord.Closed
	// The original may have launched over a stored record, while Muster was away.
	outranked := record.Adopted && record.Instance.ID != before.Instance.ID
	unrecorded := !recorded || outranked
	if record.Stage == launchrecord.Born && record.Instance.End == "" && unrecorded {
		add(Adopt, c.instanceName(record.Instance), "the instance is this Machine's")
	}
	if c.newlyFailed() {
		add(Fail, c.instanceName(record.Instance), c.ready().Message)
	}
	if owner := metav1.GetControllerOfNoCopy(c.plan.Machine); owner != nil &&
		!metav1.IsControlledBy(c.stored, &metav1.ObjectMeta{UID: owner.UID}) {
		add(UpdateMachine, "", "MachineSet "+owner.Name+" adopts it")
	}
	if c.deleting() {
		actions = append(actions, c.deletionActions(record)...)
	}
	for _, call := range c.plan.Calls {
		actions = append(actions, c.actionsOf(call)...)
	}
	return actions
}

// deletionActions looks past a drain or a hook, whose end the shadow never sees.
func (c comparison) deletionActions(record launchrecord.Record) (actions []Action) {
	holds := func(m *machinev1.Machine) bool { return slices.Contains(m.Finalizers, machinev1.MachineFinalizer) }
	if !holds(c.plan.Machine) {
		if holds(c.stored) {
			return []Action{actionOn(c.stored, Release, "", "the Machine is deleted, and nothing of it is left")}
		}
		return nil
	}
	for _, owned := range append([]launchrecord.OwnedInstance{record.Instance}, record.Duplicates...) {
		if i, shown := c.in.Observation.Find(cloud.Ref{ID: owned.ID}); shown && owned.ID != "" && !i.Ended() {
			const message = "the Machine is deleted, so its instances go once its hooks and its drain allow"
			actions = append(actions, actionOn(c.stored, Delete, i.StatusID, message))
		}
	}
	return actions
}
