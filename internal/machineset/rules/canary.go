package rules

import (
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/internal/machineset/template"
)

// PromotedAnnotation on a policy names the revision whose rollout may go on past rollout.pauseAfter. It is no field of
// the spec, so that GitOps does not undo it and the next revision pauses again.
const PromotedAnnotation = "muster.dev/promoted"

// revision identifies what a rollout rolls out.
func (p *policyPass) revision() string {
	origin := p.template.Origin()
	return template.Fingerprint([]string{origin.ProviderSpec, origin.Rest, p.restart()})
}

// updateCanary records whether rollout.pauseAfter limits the rollout. Only the Machines that were created under that
// limit count towards it, so a return to an earlier template is not stopped by the Machines that never left it.
func updateCanary(p *policyPass) {
	differs := func(m *member) bool { return m.awaitsRollout() && m.difference != "" }
	p.plan.Status.Canary = ""
	if p.rollout().PauseAfter > 0 && slices.ContainsFunc(p.staying, differs) {
		if revision := p.revision(); p.Policy.Annotations[PromotedAnnotation] != revision {
			p.plan.Status.Canary = revision
			return
		}
	}
	for _, m := range p.all {
		m.removeAnnotation(CanaryAnnotation)
	}
}

// canariesLeft returns how many more Machines the rollout may create.
func (p *policyPass) canariesLeft() int {
	revision := p.plan.Status.Canary
	//plant:no-canary
	if revision == "" {
		return math.MaxInt32
	}
	isCanary := func(m *member) bool { return m.Machine.Annotations[CanaryAnnotation] == revision }
	return max(int(p.rollout().PauseAfter)-count(p.staying, isCanary), 0)
}

// canaryLetsOneGo reports whether the set could lose an old Machine, and have its replicas within pauseAfter.
func (p *policyPass) canaryLetsOneGo() bool { return p.canariesLeft() > p.replicas-len(p.staying) }

func (p *policyPass) describeCanary() string {
	return fmt.Sprintf("; spec.rollout.pauseAfter holds the rest until: muster rollout resume %s", p.Set.Name)
}
