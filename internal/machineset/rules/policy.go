package rules

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
)

// A policyPass is the state that a MachineSetPolicy adds to a pass. Each feature of a policy has
// a file: rollout.go, due.go, canary.go, fallback.go, zones.go, repair.go, keep.go, rebalance.go and sync.go.
type policyPass struct {
	*pass

	// spec is the part of the policy that is in force.
	spec     v1alpha1.MachineSetPolicySpec
	accepted metav1.Condition
	// evacuated names the zones whose evacuation is in force.
	evacuated []string
	// template is nil if the pass has an obstacle.
	template *template.Template

	// anyDue is true if a member was found due for replacement.
	anyDue bool
	// warned are the Machines with a rebalance warning. They keep running, but are not among
	// the staying members, and so do not count towards the replicas.
	warned []*member
	// kept are the Machines that keepFailed keeps. They are neither among all nor among the staying members.
	kept []*member
	// leaving counts the Machines that are being deleted, or that the plan deletes, unless they are stranded or kept.
	leaving int
	// leavingByCause counts those of the leaving Machines that the policy is replacing.
	leavingByCause map[disruptionrules.Cause]int
	// onDemandPlaces counts the members that have hasOnDemandPlace.
	onDemandPlaces int
	// deferredCreates counts the Machines that are not created yet, because a trial launch is
	// still testing their offering.
	deferredCreates int

	// trials are the trial Machines, which are not among the staying members either.
	trials []*member
	// returnsFrom is the time before which no Machine is due to return from a fallback.
	returnsFrom time.Time
	// returnWait is the state of a return that is due, if neither the gate nor a rollout accounts for it.
	returnWait *Wait

	// askedToLose is how many of the staying members a scale-down calls for, and scaleDownTo how many that leaves.
	askedToLose, scaleDownTo int
	// surgeHeld is true if the gate keeps a surplus that nobody asked for.
	surgeHeld bool
	// repairWait says why a Failed Machine stays, or is nil.
	repairWait *Wait

	// These are nil until zoneLoads and cutOffZones are first called.
	cachedLoads  map[string]zoneLoad
	cachedCutOff map[string]bool
}

// newPolicyPass works out which part of the policy is in force, and how the policy sees each member.
func newPolicyPass(set *pass) *policyPass {
	p := &policyPass{pass: set, leavingByCause: map[disruptionrules.Cause]int{}}
	p.plan.Status = *p.Policy.Status.DeepCopy()
	if p.obstacle != nil {
		p.accepted = unmet(v1alpha1.Accepted, p.obstacle.Reason, p.obstacle.Message)
		return p
	}
	p.template = template.New(template.Input{
		Providers:        p.Providers,
		Platform:         p.Platform,
		Owner:            types.NamespacedName{Namespace: p.Set.Namespace, Name: p.Set.Name},
		Spec:             p.Set.Spec.Template,
		OwnerAnnotations: policyAnnotations,
	})
	p.acceptSpec()
	p.readLastReturn()
	p.viewMembers()
	for _, m := range p.Leaving {
		if !p.stranded(m) && !mapi.IsKept(m) {
			p.leaving++
			p.leavingByCause[disruptionrules.Cause(m.Annotations[ReplacedAnnotation])]++
		}
	}
	return p
}

// completePlan adds the rules' edits, their claims and the policy's status to the plan.
func (p *policyPass) completePlan() {
	p.planPatches(slices.Concat(p.staying, p.trials, p.warned, p.kept))
	p.planLedger()
	p.writeStatus()
	p.plan.StateChanged = !equality.Semantic.DeepEqual(stateOf(p.Policy.Status), stateOf(p.plan.Status))
}

// leavingAsPlanned counts the leaving Machines that planned work is replacing.
func (p *policyPass) leavingAsPlanned() (n int) {
	for cause, leaving := range p.leavingByCause {
		if cause.IsPlanned() {
			n += leaving
		}
	}
	return n
}

// stateOf returns the part of a policy's status that the rules read.
func stateOf(s v1alpha1.MachineSetPolicyStatus) v1alpha1.MachineSetPolicyStatus {
	return v1alpha1.MachineSetPolicyStatus{
		Desired: s.Desired, Surge: s.Surge, ScalingDownTo: s.ScalingDownTo, Shortages: s.Shortages,
		LastFailure: s.LastFailure, NextRetry: s.NextRetry, Abandoned: s.Abandoned, Return: s.Return,
	}
}

// asStored returns a time as the API server will return it.
func asStored(at time.Time) metav1.Time { return metav1.NewTime(at.Truncate(time.Second).UTC()) }
