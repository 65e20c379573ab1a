package rules

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// zoneHealth is what a set's Machines, and those that were lately repaired, say about one zone.
type zoneHealth struct {
	// unreadable is true if the cloud does not answer for some Machine in the zone.
	unreadable bool
	// ready counts the ready Nodes.
	ready int
	// silent counts the Nodes that stopped reporting while their instances ran.
	silent int
	// youngestReady is when the youngest Machine with a ready Node was created. That Machine
	// outweighs what happened to older ones.
	youngestReady time.Time
	// unjoined is true if a Machine got an instance in the zone, and no Node.
	unjoined bool
}

// cutOff needs more than one silent Node, because a single one is an ordinary failure.
func (z zoneHealth) cutOff() bool {
	manySilent := z.silent > 1 && z.silent*2 >= z.ready
	return z.unreadable || z.unjoined || manySilent
}

// cutOffZones returns the zones where a new Machine would probably not join. It works them out on
// its first call.
func (p *policyPass) cutOffZones() map[string]bool {
	if p.cachedCutOff == nil {
		p.cachedCutOff = map[string]bool{}
		for _, z := range p.spec.Zones {
			p.cachedCutOff[z.Name] = p.healthOf(z.Name).cutOff()
		}
	}
	return p.cachedCutOff
}

func (p *policyPass) healthOf(zone string) (z zoneHealth) {
	members := filter(slices.Concat(p.all, p.latelyKept()), func(m *member) bool { return m.zone == zone })
	for _, m := range members {
		if m.Node == nil || m.instanceLost() {
			continue
		}
		switch status := conditions.Node(m.Node, corev1.NodeReady).Status; {
		case status == corev1.ConditionTrue:
			z.ready++
			z.youngestReady = sched.Later(z.youngestReady, m.Machine.CreationTimestamp.Time)
		case status == corev1.ConditionUnknown && conditions.ReadyOf(m.Machine).Reason != conditions.InstanceStopped:
			z.silent++
		}
	}
	for _, m := range members {
		z.unreadable = z.unreadable || conditions.ReadyOf(m.Machine).Reason == conditions.CloudUnreadable
		created := m.Machine.CreationTimestamp.Time
		joining := m.hasProviderID() && !m.joined() && !m.failed()
		// Half the deadline is used so that a template that joins nowhere marks all zones alike
		// before the first of its Machines is replaced.
		late := p.Now.Sub(created) >= p.progressDeadline()/2
		if joining && late && m.upToDate() && !created.Before(z.youngestReady) {
			z.unjoined = true
		}
	}
	for _, c := range p.Ledger.Ledger.Claims {
		deletedByCheck := c.Cause == disruptionrules.HealthCheck && !c.InPlace
		switch {
		case c.Zone != zone || c.Owner != p.Set.UID || !deletedByCheck:
		case p.Now.Sub(c.At) >= disruptionrules.ClaimRetention || z.youngestReady.After(c.Newest):
		case p.isMember(c.UID):
			// The Machine has been counted above.
		case c.NeverJoined:
			z.unjoined = true
		case c.MayWork:
			z.silent++
		}
	}
	return z
}

func (p *pass) isMember(uid types.UID) bool {
	return slices.ContainsFunc(p.all, func(m *member) bool { return m.Machine.UID == uid })
}
