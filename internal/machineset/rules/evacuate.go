package rules

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

// acceptEvacuations moves the zones' evacuate fields into p.evacuated, unless no zone would be left to launch in. The
// zones themselves stay in the spec, so that an evacuation changes neither which Machines match the template nor any
// fingerprint. It runs after dropUnsupportedZones, and a zone that was dropped there can still be emptied.
func (p *policyPass) acceptEvacuations() []string {
	for _, z := range p.Policy.Spec.Zones {
		if z.Evacuate {
			p.evacuated = append(p.evacuated, z.Name)
		}
	}
	for n := range p.spec.Zones {
		p.spec.Zones[n].Evacuate = false
	}
	if len(p.evacuated) == 0 || len(p.openZones()) > 0 {
		return nil
	}
	p.evacuated = nil
	return []string{"spec.zones: no zone is evacuated, because no usable zone would be left"}
}

func (p *policyPass) evacuates(zone string) bool { return slices.Contains(p.evacuated, zone) }

// openZones returns the policy's zones that may get new Machines.
func (p *policyPass) openZones() []v1alpha1.Zone {
	return slices.DeleteFunc(slices.Clone(p.spec.Zones), func(z v1alpha1.Zone) bool { return p.evacuates(z.Name) })
}

// inEvacuatedZone leaves out a Machine that can simply move. One whose launch is unanswered cannot, for as long as the
// zone is down.
func inEvacuatedZone(p *policyPass, m *member) Due {
	if moves := m.movable && !m.givingUp(); moves || !p.evacuates(m.zone) {
		return Due{}
	}
	return Due{disruptionrules.Evacuation, "its zone " + m.zone + " is being evacuated"}
}

// waitsForCluster are the Ready reasons of a deletion that waits for pods or hooks, rather than for the cloud.
var waitsForCluster = []string{
	conditions.Draining, conditions.DrainBlocked, conditions.WaitingForTurn, conditions.WaitingForHook,
}

// stranded reports whether a deleted Machine is in an evacuated zone where the cloud does not finish its deletion. Such
// a Machine takes no room in the surge, or else a zone that is down would end its evacuation at the first Machine.
func (p *policyPass) stranded(m *machinev1.Machine) bool {
	reason := conditions.ReadyOf(m).Reason
	if len(p.evacuated) == 0 || slices.Contains(waitsForCluster, reason) {
		return false
	}
	if zone := cmp.Or(p.offeringOf(machinerules.LaunchedSpec(m)).zone, p.labelledZone(m)); !p.evacuates(zone) {
		return false
	}
	deadline := m.DeletionTimestamp.Add(p.progressDeadline())
	p.requeueAt(deadline)
	return reason == conditions.CloudUnreadable || p.reached(deadline)
}
