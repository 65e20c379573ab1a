//go:build clusterapi

package clusterapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	machineAPI = machinev1.MachineAuthorityMachineAPI
	clusterAPI = machinev1.MachineAuthorityClusterAPI
	migrating  = machinev1.MachineAuthorityMigrating
)

// A standing is what a Machine or MachineSet of Machine API says about authority.
type standing struct {
	requested, api machinev1.MachineAuthority
	conditions     []machinev1.Condition
}

func standingOf(object client.Object) standing {
	if set, ok := object.(*machinev1.MachineSet); ok {
		return standing{set.Spec.AuthoritativeAPI, set.Status.AuthoritativeAPI, set.Status.Conditions}
	}
	m := object.(*machinev1.Machine)
	return standing{m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI, m.Status.Conditions}
}

func (s standing) holds(kind machinev1.ConditionType) bool {
	return conditions.Get(s.conditions, kind).Status == corev1.ConditionTrue
}

func (s standing) musterMayAct() bool {
	return cmp.Or(s.api, s.requested) == machineAPI || s.api == migrating && !s.holds(conditions.Paused)
}

// A pair is a Machine or MachineSet, and its counterparts, at one point of a history.
type pair struct {
	ours standing
	// theirs says of each counterpart, by kind, whether it is asked to pause and whether it has.
	theirs map[string]struct{ asked, paused bool }

	phase      string
	twinPhases []string
}

// checkHistory requires, after every write, that no object has two authorities, and
// that Muster shows no phase of its own making while it has none.
func checkHistory(history []change) error {
	pairs := map[string]*pair{}
	for _, c := range history {
		name := "Machine " + c.object.GetName()
		switch c.object.(type) {
		case *machinev1.MachineSet, *clusterv1.MachineSet:
			name = "MachineSet " + c.object.GetName()
		}
		if pairs[name] == nil {
			pairs[name] = &pair{theirs: map[string]struct{ asked, paused bool }{}}
		}
		if err := cmp.Or(pairs[name].apply(c), pairs[name].oneAuthority()); err != nil {
			return fmt.Errorf("%s, at revision %d: %w", name, c.revision, err)
		}
	}
	return nil
}

func (p *pair) apply(c change) error {
	switch object := c.object.(type) {
	case *machinev1.Machine:
		return cmp.Or(p.showPhase(object), p.stand(c))
	case *machinev1.MachineSet:
		return p.stand(c)
	case *clusterv1.Machine:
		p.twinPhases = append(p.twinPhases, object.Status.Phase)
		p.counterpart(c, "twin", meta.IsStatusConditionTrue(object.Status.Conditions, clusterv1.PausedCondition))
	case *clusterv1.MachineSet:
		p.counterpart(c, "twin", meta.IsStatusConditionTrue(object.Status.Conditions, clusterv1.PausedCondition))
	case *unstructured.Unstructured:
		m, err := read[awsMachine](object)
		p.counterpart(c, "AWSMachine", m.reportsPaused())
		return err
	}
	return nil
}

func (p *pair) counterpart(c change, kind string, paused bool) {
	_, asked := c.object.GetAnnotations()[clusterv1.PausedAnnotation]
	if p.theirs[kind] = (struct{ asked, paused bool }{asked, paused}); c.gone {
		delete(p.theirs, kind)
	}
}

func (p *pair) stand(c change) error {
	before := p.ours
	if p.ours = standingOf(c.object); c.gone {
		p.ours = standing{}
	}
	for kind, part := range p.theirs {
		if before.api == migrating && p.ours.api == machineAPI && !part.paused {
			return fmt.Errorf("authority came back before its %s reported Paused", kind)
		}
	}
	return nil
}

func (p *pair) oneAuthority() error {
	for kind, part := range p.theirs {
		if p.ours.musterMayAct() && !part.asked {
			return fmt.Errorf("two authorities: Muster may act, and its %s is not paused", kind)
		}
	}
	return nil
}

func (p *pair) showPhase(m *machinev1.Machine) error {
	before := p.phase
	p.phase = phase(m)
	switch {
	case p.phase == before, p.phase == "", standingOf(m).musterMayAct(), p.ours.musterMayAct():
	case slices.Contains(p.twinPhases, p.phase):
	case p.phase == machinev1.PhaseDeleting && m.DeletionTimestamp != nil:
	default:
		return errors.New("without authority it shows the phase " + p.phase + ", which its twin never had")
	}
	return nil
}

func phase(m *machinev1.Machine) string { return ptr.Deref(m.Status.Phase, "") }

// phasesOf returns the phases that a Machine has shown, in order.
func phasesOf(history []change, name string) []string {
	var phases []string
	for _, c := range history {
		if m, ok := c.object.(*machinev1.Machine); ok && m.Name == name {
			phases = append(phases, phase(m))
		}
	}
	return slices.Compact(phases)
}

func TestCheckHistoryFindsEachFault(t *testing.T) {
	ours := func(api machinev1.MachineAuthority, phase string) change {
		return change{object: &machinev1.Machine{Status: machinev1.MachineStatus{
			AuthoritativeAPI: api, Phase: &phase,
			Conditions: []machinev1.Condition{{Type: conditions.Paused, Status: corev1.ConditionTrue}},
		}}}
	}
	free := change{object: &clusterv1.Machine{Status: clusterv1.MachineStatus{Phase: "Running"}}}
	asked := change{
		object: &clusterv1.Machine{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{clusterv1.PausedAnnotation: ""}},
		},
	}
	must(t, checkHistory([]change{ours(clusterAPI, ""), free, ours(clusterAPI, "Running"), ours(migrating, "Running"),
		asked}))
	for fault, history := range map[string][]change{
		"an unpaused mirror":  {ours(machineAPI, "Running"), free},
		"a hasty hand-back":   {ours(clusterAPI, ""), free, ours(migrating, ""), asked, ours(machineAPI, "")},
		"an originated phase": {ours(clusterAPI, ""), free, ours(clusterAPI, "Provisioning")},
	} {
		if checkHistory(history) == nil {
			t.Errorf("%s went unnoticed", fault)
		}
	}
}
