package rules

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

var (
	// outOfSight are the reasons of a Machine whose account cannot be read, or may be the wrong one.
	outOfSight = []string{conditions.CloudUnreadable, conditions.AccountLooksEmpty}
	// refusals are the classes of error that keep a Machine without an instance.
	refusals = []cloud.Class{
		cloud.Invalid, cloud.NoCapacity, cloud.Quota, cloud.Throttled, cloud.Unauthorised, cloud.Blocked,
		machinerules.SecretUnavailable,
	}
)

func (m Machine) launched() bool { return ptr.Deref(m.Spec.ProviderID, "") != "" }

// refusal is the reason for which the cloud will not launch the Machine, or "".
func (m Machine) refusal() string {
	if reason := m.ready().Reason; !m.launched() && slices.Contains(refusals, cloud.Class(reason)) {
		return reason
	}
	return ""
}

// needsLaunch reports whether a request would trade what may still work for a launch.
func (r Request) needsLaunch() bool { return r.Cause.repairs() && r.mayWork() && !r.InPlace }

func replacementCannotLaunch(g *Gate, r Request) *Wait {
	if !r.needsLaunch() {
		return nil
	}
	// Whether or not other instances show, one that does not may be in another account.
	if reason := r.ready().Reason; slices.Contains(outOfSight, reason) || reason == conditions.InstanceMissing {
		return cannotLaunch(r.Name, reason)
	}
	owner := r.owner()
	if _, known := g.launches[owner]; !known {
		g.launches[owner] = g.launchObstacle(owner)
	}
	return g.launches[owner]
}

// launchObstacle returns what the owner's Machines say against a launch. A refusal
// stands until a younger Machine has an instance.
func (g *Gate) launchObstacle(owner types.UID) *Wait {
	machines := g.owned[owner]
	var lastLaunch time.Time
	for _, m := range machines {
		if m.launched() && m.CreationTimestamp.After(lastLaunch) {
			lastLaunch = m.CreationTimestamp.Time
		}
	}
	// Of several, the first by name is reported, for a cache lists them in any order.
	var name, reason string
	for _, m := range machines {
		says := m.ready().Reason
		if !m.deleting() && (name == "" || m.Name < name) &&
			(slices.Contains(outOfSight, says) || m.refusal() != "" && !m.CreationTimestamp.Time.Before(lastLaunch)) {
			name, reason = m.Name, says
		}
	}
	if name != "" {
		return cannotLaunch(name, reason)
	}
	// A refused Machine is itself replaced in time, and the next has yet to hear the same.
	for _, c := range slices.Backward(g.ledger.Claims) {
		if c.Owner == owner && c.Refusal != "" && !lastLaunch.After(c.Newest) && !g.due(c.At.Add(Memory)) {
			return cannotLaunch(c.Machine, c.Refusal)
		}
	}
	return nil
}

func cannotLaunch(machine, reason string) *Wait {
	return &Wait{conditions.CannotReplace, fmt.Sprintf(
		"it may still work, and no replacement could be launched now: Machine %s has reported %s", machine, reason)}
}

// What kept Muster from the cloud may have kept the kubelet from the API server too. A few
// failed reads do not count, or a cloud that stumbles every minute would stop repairs for good.
func cloudJustReturned(g *Gate, r Request) *Wait {
	exists := conditions.Get(r.Status.Conditions, machinev1.InstanceExistsCondition)
	since := exists.LastTransitionTime.Time
	if !r.needsLaunch() || r.Node == nil || exists.Reason != conditions.SeenAgain || since.After(g.in.Now) {
		return nil
	}
	if until := since.Add(g.in.Brake.Window); !g.due(until) {
		return &Wait{conditions.CloudRecovering,
			"the cloud has only just shown its instance again, so its Node has until " + stamp(until) + " to recover"}
	}
	return nil
}
