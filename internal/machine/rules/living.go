package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// livingRules apply until the Machine is deleted. A Machine that passes them all
// is Ready.
var livingRules = []rule{
	// What is settled for good comes first.
	instanceContested,
	instanceLost,
	specCannotWork,
	// Nothing below may be concluded, or started, without a read.
	cloudUnreadable,

	finalizerTooNew,
	adoptionPending,
	earlierLaunchPossible,
	//plant:empty-account
	accountLooksEmpty,
	remainsInTheWay,
	launchDue,
	launchUnanswered,

	instanceUnseen,
	instanceNotRunning,
	balancerKeepsNodeAway,
	nodeUnlinked,
	nodeNotReady,
	choresFailing,
	balancersPending,
}

func instanceContested(p *pass) *wait {
	if p.contest == "" {
		return nil
	}
	return &wait{reason: conditions.InstanceContested, event: "FailedValidate", message: fmt.Sprintf(
		"the instance that it names belongs to %s; deleting this Machine touches neither that instance nor its Node",
		p.contest,
	)}
}

func instanceLost(p *pass) *wait {
	failed := p.intent.Stage == launchrecord.Lost || p.holds() && p.Subject.phase() == machinev1.PhaseFailed
	switch {
	case !failed:
		return nil
	case p.instance != nil && !p.instance.Ended():
		return &wait{reason: conditions.InstanceReappeared, message: fmt.Sprintf(
			"the Machine has failed, yet its instance is %s; deleting the Machine terminates it", p.instance.RawState)}
	case p.instance == nil && p.intent.Instance.End == "" && p.node.node != nil && Reports(p.node.node):
		return &wait{
			reason:  conditions.InstanceReappeared,
			message: "the Machine has failed, yet its kubelet lives; deleting the Machine drains its Node and terminates the instance",
		}
	}
	if old := p.condition(conditions.Ready); old.Reason == conditions.InstanceGone {
		// The cloud forgets its reason within the hour.
		return &wait{reason: old.Reason, message: old.Message}
	}
	how := "is gone"
	if p.intent.Instance.End == launchrecord.Terminated {
		how = "was terminated"
	}
	return &wait{reason: conditions.InstanceGone, event: "FailedUpdate", message: fmt.Sprintf(
		"its instance %s%s; no other is launched for this Machine, so delete it", how, p.cloudReason())}
}

func (p *pass) cloudReason() string {
	if p.instance == nil || p.instance.Reason == "" {
		return ""
	}
	return " (" + p.instance.Reason + ")"
}

func cloudUnreadable(p *pass) *wait {
	if p.Sighting.Err == nil {
		return nil
	}
	return &wait{reason: conditions.CloudUnreadable, message: "cannot read the cloud: " + p.Sighting.Err.Message}
}

var starting = &wait{reason: conditions.InstanceStarting, message: "waiting for the instance to run", routine: true}

func instanceNotRunning(p *pass) *wait {
	reason := conditions.InstanceStateUnsure
	switch p.instance.State {
	case cloud.Running:
		return nil
	case cloud.Starting:
		return starting
	case cloud.Stopped:
		reason = conditions.InstanceStopped
	case cloud.Terminating, cloud.Terminated:
		reason = conditions.InstanceTerminating
	case cloud.Broken:
		reason = conditions.InstanceBroken
	}
	return &wait{reason: reason,
		message: fmt.Sprintf("the cloud says that its instance is %s%s", p.state(), p.cloudReason())}
}

// balancerKeepsNodeAway shows the cause rather than the symptom: on some clouds an
// instance reaches the API server only through a load balancer.
func balancerKeepsNodeAway(p *pass) *wait {
	if p.node.node != nil || len(p.Subject.spec.Memberships) == 0 {
		return nil
	}
	return choresFailing(p)
}

func choresFailing(p *pass) *wait {
	if _, faults := nodeMetadata(p.m.Spec); len(faults) > 0 {
		return &wait{reason: conditions.NodeSyncFailed, event: "FailedUpdate",
			message: "its Node cannot be given " + someOf(faults, "; ")}
	}
	if err := p.Memory.latest(PatchNode).Err; err != nil && p.wantNode() != nil &&
		p.Memory.latest(PatchNode).failures > 2 {
		return &wait{reason: conditions.NodeSyncFailed, event: "FailedUpdate",
			message: "cannot update its Node: " + err.Message}
	}
	// Tags that wait their turn, as those of a large launch do, hold nothing up.
	if err := p.Memory.latest(Sync).Err; err != nil && p.needsSync() &&
		(err.Class != cloud.Throttled || len(p.Subject.spec.Memberships) > 0) {
		return &wait{reason: conditions.InstanceSyncFailed, event: "FailedUpdate",
			message: "cannot update the instance's tags or load balancers: " + err.Message}
	}
	return nil
}

// balancersPending keeps a Machine from turning Ready, and a rollout from counting on it, before
// it is in its load balancers. After a restart, what was stored stands until the first attempt ends.
func balancersPending(p *pass) *wait {
	old := p.condition(conditions.Ready)
	switch {
	case len(p.Subject.spec.Memberships) == 0 || !p.needsSync() || p.Memory.latest(Sync).done() ||
		old.Status == corev1.ConditionTrue:
		return nil
	case old.Reason == conditions.InstanceSyncFailed:
		return &wait{reason: old.Reason, message: old.Message}
	}
	return &wait{reason: conditions.JoiningLoadBalancers, routine: true,
		message: "joining " + strings.Join(p.Subject.spec.Memberships, ", ")}
}

// resyncInterval is how often memberships are checked, and tags tried again.
const resyncInterval = 10 * time.Minute

// chores run beside whatever the Machine is waiting for.
func (p *pass) chores() {
	if p.lostAndGone() {
		// Its address will soon be somebody else's.
		p.leave()
	}
	if p.contest != "" || !p.intent.Stage.Stored() {
		return
	}
	var remains []cloud.Instance
	remains, p.duplicateDrain = p.drainDuplicates(p.remains())
	p.terminate(remains)
	if p.intent.Stage != launchrecord.Born || p.Subject.phase() == machinev1.PhaseFailed {
		return
	}
	if p.needsSync() {
		p.recordMemberships(p.instance.Addresses)
		// The key leaves out the generation, which the providerID has just moved.
		c := p.call(Sync, fmt.Sprint(p.intent.Account, p.Subject.spec.Memberships, p.missingTags()))
		c.Instances = []cloud.Instance{*p.instance}
		p.run(c, resyncInterval)
	}
	if want := p.wantNode(); want != nil {
		p.run(Call{Op: PatchNode, key: string(want.UID) + p.generation(), Node: p.node.node, WantNode: want},
			time.Second)
	}
}

// lostAndGone asks the sighting too, for a contested record is not kept up to date.
func (p *pass) lostAndGone() bool {
	if p.intent.Stage != launchrecord.Lost || !p.intent.Instance.Gone() {
		return false
	}
	i, shown := p.Sighting.Find(p.Subject.ref(p.intent))
	return p.contest == "" || p.readable() && (!shown || i.Ended())
}

// remains returns what came of intents that failed or were given up. Their tokens
// prove them ours.
func (p *pass) remains() []cloud.Instance {
	var remains []cloud.Instance
	if p.intent.Stage == launchrecord.Failing {
		remains = p.toTerminate(p.intent.Instance)
	}
	for _, h := range p.intent.Duplicates {
		// One that reads miss has no token to show, but before a launch it can be nothing else.
		remains = append(remains, slices.DeleteFunc(p.toTerminate(h), func(i cloud.Instance) bool {
			return !p.intent.Closes(i.Token) && (!i.Missed || p.intent.Stage != launchrecord.Closed)
		})...)
	}
	return remains
}

func (p *pass) needsSync() bool {
	return p.instance != nil && p.instance.State == cloud.Running && p.Subject.invalid == nil &&
		(len(p.Subject.spec.Memberships) > 0 || len(p.missingTags()) > 0)
}

func (p *pass) missingTags() []string {
	var missing []string
	for key, want := range p.Subject.spec.Tags {
		if have, ok := p.instance.Tags[key]; !ok || have != want {
			missing = append(missing, key+"="+want)
		}
	}
	slices.Sort(missing)
	return missing
}

// recordMemberships notes what the instance may join before it does, so that it
// leaves even if the spec has forgotten by then.
func (p *pass) recordMemberships(addresses []corev1.NodeAddress) {
	if len(p.Subject.spec.Memberships) == 0 {
		return
	}
	p.intent.Memberships = union(p.intent.Memberships, p.Subject.spec.Memberships)
	if ips := mapi.InternalIPs(addresses); len(ips) > 0 {
		p.intent.Addresses = ips
	}
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
