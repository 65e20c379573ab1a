package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

var (
	// unreadableReasons are the Ready reasons of a Machine whose account cannot be read, or may be the wrong one.
	unreadableReasons = []string{conditions.CloudUnreadable, conditions.AccountLooksEmpty}
	// refusals are the classes of error that keep a Machine without an instance.
	refusals = []cloud.Class{
		cloud.Invalid, cloud.NoCapacity, cloud.Quota, cloud.Throttled, cloud.Unauthorised, cloud.Blocked,
		machinerules.SecretUnavailable, conditions.LeftToAutoscaler,
	}
)

// refusal returns the reason why the cloud will not launch the Machine, or "".
func (m Machine) refusal() string {
	if reason := m.readyReason(); !m.launched() && slices.Contains(refusals, cloud.Class(reason)) {
		return reason
	}
	return ""
}

// needsLaunch reports whether the request would delete a Machine that may still work, and rely
// on a launch to replace it.
func (r Request) needsLaunch() bool { return r.Cause.isRepair() && r.mayWork() && !r.InPlace }

func replacementCannotLaunch(g *Gate, r Request) *Wait {
	if !r.needsLaunch() {
		return nil
	}
	// A missing instance may be in another account, whether or not reads show other instances.
	if reason := r.readyReason(); slices.Contains(unreadableReasons, reason) || reason == conditions.InstanceMissing {
		return cannotLaunch(r.Name, reason)
	}
	at := ownerInZone{r.owner(), r.zone()}
	if _, cached := g.cachedLaunchWaits[at]; !cached {
		g.cachedLaunchWaits[at] = g.launchWait(at.owner, at.zone)
	}
	return g.cachedLaunchWaits[at]
}

type ownerInZone struct {
	owner types.UID
	zone  string
}

// launchWait returns a wait if the owner's Machines show that a launch in a zone would fail. A refusal
// counts until a younger Machine has an instance.
func (g *Gate) launchWait(owner types.UID, zone string) *Wait {
	machines := g.owned[owner]
	var lastLaunch time.Time
	for _, m := range machines {
		if m.launched() {
			lastLaunch = sched.Later(lastLaunch, m.CreationTimestamp.Time)
		}
	}
	var blocked []Machine
	for _, m := range machines {
		refused := m.refusal() != "" && !m.CreationTimestamp.Time.Before(lastLaunch)
		// The Machine to be replaced can be read, so an unreadable one in another zone shows only that zone's outage.
		elsewhere := m.launched() && m.zone() != zone
		unreadable := slices.Contains(unreadableReasons, m.readyReason()) && !elsewhere
		cannot := refused || unreadable
		if cannot && !m.deleting() {
			blocked = append(blocked, m)
		}
	}
	if len(blocked) > 0 {
		// The first by name is reported, because a cache lists Machines in any order.
		first := slices.MinFunc(blocked, func(a, b Machine) int { return cmp.Compare(a.Name, b.Name) })
		return cannotLaunch(first.Name, first.readyReason())
	}
	// A refused Machine is itself replaced in time. Its claim keeps the refusal, because the
	// replacement has not been refused yet.
	for _, c := range slices.Backward(g.ledger.Claims) {
		expiry := c.At.Add(ClaimRetention)
		if c.Owner == owner && c.Refusal != "" && !lastLaunch.After(c.Newest) && !g.reached(expiry) {
			wait := cannotLaunch(c.Machine, c.Refusal)
			wait.Requeue = expiry.Sub(g.in.Now)
			return wait
		}
	}
	return nil
}

// keepRefusals gives a claim to each Machine that was given up. The autoscaler removes such a Machine within seconds,
// and with it the evidence that no replacement could launch.
func (g *Gate) keepRefusals() {
	for _, m := range g.in.Machines {
		claimed := func(c Claim) bool { return c.UID == m.UID }
		if m.Checked && mapi.GivenUp(m.Machine) && !slices.ContainsFunc(g.ledger.Claims, claimed) {
			g.claim(Request{Machine: m, Cause: GivenUp})
		}
	}
}

func cannotLaunch(machine, reason string) *Wait {
	message := fmt.Sprintf(
		"it may still work, and no replacement could be launched now: Machine %s has reported %s", machine, reason)
	return &Wait{Reason: conditions.CannotReplace, Message: message}
}

// cloudJustReturned gives a Node time to recover, because whatever kept Muster from the cloud may
// have kept the kubelet from the API server too. A few failed reads do not count, or a cloud that
// fails briefly every minute would stop repairs for good.
func cloudJustReturned(g *Gate, r Request) *Wait {
	exists := conditions.Get(r.Status.Conditions, machinev1.InstanceExistsCondition)
	since := exists.LastTransitionTime.Time
	if !r.needsLaunch() || r.Node == nil || exists.Reason != conditions.SeenAgain || since.After(g.in.Now) {
		return nil
	}
	until := since.Add(g.in.Brake.Window)
	if g.reached(until) {
		return nil
	}
	message := "the cloud has only just shown its instance again, so its Node has until " +
		conditions.Time(until) + " to recover"
	return WaitUntil(g.in.Now, until, conditions.CloudRecovering, message)
}
