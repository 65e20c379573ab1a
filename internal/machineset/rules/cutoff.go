package rules

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// zoneHealth is what a set's Machines, and those lately repaired, say about one zone.
type zoneHealth struct {
	// ready counts the Nodes that are, and silent those that went quiet while their instances ran.
	ready, silent int
	// youngestReady is when the last Machine with a ready Node was created. It disproves
	// what happened to older ones.
	youngestReady time.Time
	// unjoined says that a Machine got an instance there and no Node.
	unjoined bool
}

// cutOff takes more than one silent Node, which is an ordinary failure.
func (z zoneHealth) cutOff() bool {
	return z.unjoined || z.silent > 1 && z.silent*2 >= z.ready
}

// cutOffZones returns the zones where a new Machine would probably not join.
func (s *steward) cutOffZones() map[string]bool {
	if s.cutOff != nil {
		return s.cutOff
	}
	zones := map[string]*zoneHealth{}
	for _, z := range s.spec.Zones {
		zones[z.Name] = &zoneHealth{}
	}
	for _, m := range s.all {
		z := zones[m.zone]
		if z == nil || m.Node == nil || healthrules.InstanceLost(m.Machine, m.Node) {
			continue
		}
		switch status := conditions.Node(m.Node, corev1.NodeReady).Status; {
		case status == corev1.ConditionTrue:
			z.ready, z.youngestReady = z.ready+1, sched.Later(z.youngestReady, m.Machine.CreationTimestamp.Time)
		case status == corev1.ConditionUnknown && conditions.ReadyOf(m.Machine).Reason != conditions.InstanceStopped:
			z.silent++
		}
	}
	for _, m := range s.all {
		// At half the deadline, a template that joins nowhere marks all zones alike before
		// the first of its Machines is replaced.
		created := m.Machine.CreationTimestamp.Time
		if z := zones[m.zone]; z != nil && m.born() && !mapi.HasJoined(m.Machine, m.Node) &&
			!mapi.IsFailed(m.Machine) && m.outdated == "" &&
			!created.Before(z.youngestReady) && s.Now.Sub(created) >= s.progressDeadline()/2 {
			z.unjoined = true
		}
	}
	for _, c := range s.Ledger.Ledger.Claims {
		z := zones[c.Zone]
		switch {
		case z == nil || c.Owner != s.Set.UID || c.Cause != disruptionrules.HealthCheck || c.InPlace:
		case s.Now.Sub(c.At) >= disruptionrules.Memory || z.youngestReady.After(c.Newest) || s.has(c):
		case c.NeverJoined:
			z.unjoined = true
		case c.MayWork:
			z.silent++
		}
	}
	s.cutOff = map[string]bool{}
	for name, z := range zones {
		s.cutOff[name] = z.cutOff()
	}
	return s.cutOff
}

// has reports whether the claim's Machine is still a member, and so speaks for itself.
func (s *steward) has(c disruptionrules.Claim) bool {
	return count(s.all, func(m *member) bool { return m.Machine.UID == c.UID }) > 0
}
