package rules

import (
	"cmp"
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

// deletionRules apply to a deleted Machine. The finalizer goes only in the last,
// so each of the others is a precondition of that.
var deletionRules = []rule{
	nothingToHold,

	// An instance that turns up now may bring a Node to drain.
	whoseInstanceUnknown,

	preDrainHooks,
	kubeletMayLive,
	//plant:drain
	nodeUndrained,
	volumesAttached,
	preTerminateHooks,

	accountUnconfirmed,
	membershipsRemain,
	instancesRemain,
	sideResourcesRemain,
	// A Node deleted before its instance would register again.
	nodesRemain,

	release,
}

// nothingToHold lets go at once of a Machine that owns nothing.
func nothingToHold(p *pass) *wait {
	// The original fails such a Machine before any launch, and there may be no
	// account to ask.
	stillborn := p.intent.Stage == launchrecord.Unsure && p.Subject.invalid != nil && p.Sighting.Err != nil &&
		p.Subject.phase() == machinev1.PhaseFailed
	if hasFinalizer(p.m) && p.contest == "" && !stillborn {
		return nil
	}
	return release(p)
}

func whoseInstanceUnknown(p *pass) *wait {
	switch p.intent.Stage {
	case launchrecord.Claimed:
		return p.first([]rule{cloudUnreadable, instanceUnseen})
		//plant:open-launch
	case launchrecord.Open, launchrecord.Unsure:
		return p.first([]rule{cloudUnreadable, earlierLaunchPossible, launchUnanswered})
	}
	return nil
}

func preDrainHooks(p *pass) *wait {
	w := hooksPresent("preDrain", p.m.Spec.LifecycleHooks.PreDrain)
	if w != nil {
		w.event = "DrainBlocked"
	}
	return w
}

func preTerminateHooks(p *pass) *wait {
	return hooksPresent("preTerminate", p.m.Spec.LifecycleHooks.PreTerminate)
}

func hooksPresent(point string, hooks []machinev1.LifecycleHook) *wait {
	if len(hooks) == 0 {
		return nil
	}
	var names []string
	for _, h := range hooks {
		names = append(names, fmt.Sprintf("%s (owner %s)", h.Name, h.Owner))
	}
	return &wait{reason: conditions.WaitingForHook, routine: true, message: fmt.Sprintf(
		"%s hooks must be removed by their owners: %s", point, strings.Join(names, ", "))}
}

func membershipsRemain(p *pass) *wait {
	if p.leave() {
		return nil
	}
	return p.working(Leave, conditions.LeavingLoadBalancers, "leaving "+strings.Join(p.intent.Memberships, ", "))
}

// leave takes the instance out of what it may have joined, and reports when it is out.
// It does so again once the instance is gone, for until then a join that timed out,
// or a deposed leader's, can still land.
func (p *pass) leave() bool {
	if len(p.intent.Memberships) == 0 {
		return true
	}
	if p.Memory.latest(Sync).busy {
		return false
	}
	h := p.intent.Instance
	i := cloud.Instance{ID: h.ID, ProviderID: h.ProviderID, Name: p.m.Name, Place: h.Place}
	if p.instance != nil {
		i = *p.instance
	}
	if len(mapi.InternalIPs(i.Addresses)) == 0 {
		i.Addresses = nil
		for _, ip := range p.intent.Addresses {
			i.Addresses = append(i.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip})
		}
	}
	c := p.call(Leave, fmt.Sprint(p.intent.Memberships, h.Gone()))
	c.Instances, c.Memberships = []cloud.Instance{i}, p.intent.Memberships
	if !p.run(c, 0).done() {
		return false
	}
	// By the second time, its addresses may be another instance's.
	p.intent.Addresses = nil
	if h.Gone() {
		p.intent.Memberships = nil
	}
	return true
}

func sideResourcesRemain(p *pass) *wait {
	if !p.intent.SideResources && (!p.intent.Adopted || !p.Subject.spec.SideResources) {
		return nil
	}
	if p.run(p.call(Release, fmt.Sprint(p.intent.Number)), 0).done() {
		return nil
	}
	return p.working(Release, conditions.ReleasingResources, "deleting what was created for the instance")
}

func nodesRemain(p *pass) *wait {
	var nodes []*corev1.Node
	if p.node.node != nil {
		nodes = append(nodes, p.node.node)
	}
	if !p.namesakeLives() {
		nodes = append(nodes, p.ownNodes()...)
		for _, h := range p.intent.Duplicates {
			nodes = append(nodes, p.nodesOf(h.ProviderID)...)
		}
	}
	for _, n := range nodes {
		// One that is already deleted waits only for other parties' finalizers.
		if n.DeletionTimestamp == nil {
			p.run(Call{Op: DeleteNode, key: string(n.UID), Node: n}, time.Second)
			w := p.working(DeleteNode, conditions.RemovingNode, "deleting Node "+n.Name)
			w.fleeting = w.routine && !p.due(cmp.Or(p.Memory.latest(DeleteNode).first, p.Now).Add(fleeting))
			return w
		}
	}
	return nil
}

// fleeting is how long the last step of a deletion may go unreported. It usually takes
// milliseconds, and to report it would be a quarter of a deletion's writes.
const fleeting = 2 * time.Second

// working words a step of the deletion, with its last failure if there is one.
func (p *pass) working(op Op, reason, message string) *wait {
	if trouble := p.trouble(op); trouble != "" {
		return &wait{reason: reason, message: message + trouble, event: "FailedDelete"}
	}
	return &wait{reason: reason, message: message, routine: true}
}

func release(p *pass) *wait {
	p.dropFinalizer()
	return &wait{reason: conditions.Released, message: "Muster holds nothing for it; other finalizers remain",
		routine: true}
}

func (p *pass) dropFinalizer() {
	p.m.Finalizers = slices.DeleteFunc(p.m.Finalizers, func(f string) bool { return f == machinev1.MachineFinalizer })
}
