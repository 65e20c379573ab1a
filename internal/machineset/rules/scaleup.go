package rules

import (
	"time"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// createMissing creates the Machines that the set lacks. A policy may change how many, and
// chooses what each launches.
func createMissing(p *pass) {
	missing := p.replicas - len(p.staying)
	next := p.newPlainMember
	if p.policy != nil {
		missing = p.policy.roomToCreate(missing)
		next = p.policy.newPlacer(missing).placeNext
	} else if left := p.policyGraceLeft(); missing > 0 && left > 0 {
		const message = "is new, and waits a moment for a MachineSetPolicy that may come with it"
		p.plan.Step.Wait = Wait{Reason: conditions.Scaling, Message: message, Requeue: left}
		return
	}
	for range min(missing, p.scalingBurst()) {
		m, deferred := next()
		p.staying = append(p.staying, m)
		if !deferred {
			p.plan.Step.Create = append(p.plan.Step.Create, m.Machine)
		}
	}
}

// newPlainMember returns a Machine made from the set's template.
func (p *pass) newPlainMember() (m *member, deferred bool) {
	machine := mapi.NewMachine(p.Set)
	// The template may have been copied from a Machine.
	delete(machine.Annotations, mapi.GiveUpAnnotation)
	delete(machine.Annotations, TrialAnnotation)
	delete(machine.Annotations, mapi.NoScaleDownAnnotation)
	delete(machine.Annotations, mapi.ReplaceAnnotation)
	delete(machine.Annotations, mapi.KeepForAnnotation)
	delete(machine.Annotations, mapi.KeptUntilAnnotation)
	return &member{Member: Member{Machine: machine}}, false
}

// policyGrace is how long a new set waits for a policy that follows it in the same file. A
// creationTimestamp is rounded down, so the wait is up to a second shorter.
const policyGrace = 2 * time.Second

// policyGraceLeft returns how much longer a new set waits for its policy. A set whose
// creationTimestamp is far in the future was dated by another clock, and does not wait.
func (p *pass) policyGraceLeft() time.Duration {
	left := p.Set.CreationTimestamp.Add(policyGrace).Sub(p.Now)
	if !p.PolicyMayCome || len(p.Members) > 0 || p.Set.Generation > 1 || left > 2*policyGrace {
		return 0
	}
	return left
}
