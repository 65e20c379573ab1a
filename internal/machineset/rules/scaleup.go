package rules

import (
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// maxBurst bounds one pass, so that a mistyped count can be corrected on the way.
const maxBurst = 100

// burstFor grows with the set. Each pass lists every member, so with a fixed burst
// the cost would be quadratic.
func burstFor(members int) int { return max(maxBurst, members/3) }

// A Step is what one pass does to a set's Machines, in the order of its fields.
type Step struct {
	Adopt []*machinev1.Machine
	// Nothing else in the step depends on a Patch.
	Patch  []Edit
	Delete []*machinev1.Machine
	// Replace marks each Machine and then deletes it, so one that has changed is spared.
	Replace []Edit
	Create  []*machinev1.Machine
	// Wait says why the step stops short of the set's replicas.
	Wait Wait
}

// An Edit is a write to a Machine.
type Edit struct {
	From, To *machinev1.Machine
	// Reason and Message, if set, are worth an event.
	Reason, Message string
}

// Idle reports whether there is nothing to do.
func (s Step) Idle() bool {
	return len(s.Adopt)+len(s.Patch)+len(s.Replace)+len(s.Delete)+len(s.Create) == 0
}

// ScaleInput is a set without a policy.
type ScaleInput struct {
	Now     time.Time
	Set     *machinev1.MachineSet
	Members []Member
	// OtherControlPlane is the control plane outside the set. Left zero, the set keeps its last part of it.
	OtherControlPlane ControlPlane
	// PolicyMayCome says that the cluster has the policy's CRD.
	PolicyMayCome bool
}

// policyGrace is how long a new set waits for a policy that follows it in one file. A
// creationTimestamp is rounded down, so the wait is up to a second shorter.
const policyGrace = 2 * time.Second

// Scale returns the next step towards the set's replicas.
func Scale(in ScaleInput) Step {
	var step Step
	if in.Set.DeletionTimestamp != nil {
		return step
	}
	step.Adopt = toAdopt(in.Set, in.Members)
	burst := burstFor(len(in.Members))
	switch surplus := len(in.Members) - mapi.Replicas(in.Set); {
	case len(step.Adopt) > 0:
		// Another set may win them, so they are not counted on until they are ours.
	case surplus < 0 && in.graceLeft() > 0:
		step.Wait = Wait{conditions.Scaling, "is new, and waits a moment for a MachineSetPolicy that may come with it",
			in.graceLeft()}
	case surplus < 0:
		for range min(-surplus, burst) {
			step.Create = append(step.Create, mapi.NewMachine(in.Set))
		}
	case surplus > 0:
		step.Delete, step.Wait = in.shrink(surplus, burst)
	}
	return step
}

// graceLeft gives no grace to a set that another clock has dated far ahead.
func (in ScaleInput) graceLeft() time.Duration {
	left := in.Set.CreationTimestamp.Add(policyGrace).Sub(in.Now)
	if !in.PolicyMayCome || len(in.Members) > 0 || in.Set.Generation > 1 || left > 2*policyGrace {
		return 0
	}
	return left
}

func (in ScaleInput) shrink(surplus, burst int) (gone []*machinev1.Machine, wait Wait) {
	candidates := Candidates(in.Members, in.Now)
	slices.SortFunc(candidates, RemovalOrder(in.Set))
	down := newScaleDown(in.Set, candidates, in.OtherControlPlane, in.Now)
	for _, c := range candidates {
		if down.awaitsRestore(c, surplus-len(gone)) {
			break
		}
		if down.release(c) {
			gone = append(gone, c.Machine)
		}
		if len(gone) == min(surplus, burst) {
			return gone, Wait{}
		}
	}
	return gone, down.wait
}

func toAdopt(set *machinev1.MachineSet, members []Member) (found []*machinev1.Machine) {
	for _, m := range members {
		if !metav1.IsControlledBy(m.Machine, set) {
			found = append(found, m.Machine)
		}
	}
	return found
}

// A leap adds at least leapMachines, and multiplies the set by at least leapFactor.
const leapMachines, leapFactor = 50, 5

// Leaps reports whether a rise in replicas is so steep that it may be a typing mistake.
func Leaps(have, want int) bool { return want-have >= leapMachines && want >= leapFactor*have }
