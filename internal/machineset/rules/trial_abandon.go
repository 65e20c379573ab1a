package rules

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
)

// The autoscaler removes a trial Machine that does not join, and lowers the replicas although they never included that
// Machine. The set then keeps an old Machine as its surge, and makes no other try, which could lower them again.

// loweringPatience is how long after it has marked a Machine the autoscaler may take to lower the replicas.
const loweringPatience = time.Minute

func (p *policyPass) trialAbandoned() bool {
	return p.plan.Status.Return != nil && p.plan.Status.Return.Abandoned
}

// abandonedSurge returns how many Machines the set may keep beyond its replicas because of an abandoned trial.
func (p *policyPass) abandonedSurge() int {
	if p.trialAbandoned() {
		return 1
	}
	return 0
}

// updateAbandonedTrial runs before the trial Machines are set aside.
func updateAbandonedTrial(p *policyPass) {
	_, managed := mapi.AutoscalerMin(p.Set)
	marked := p.markedTrial()
	if marked == "" && !p.trialAbandoned() {
		return
	}
	others := count(p.staying, func(m *member) bool { return !m.isTrial() && !p.markedForDeletion(m) })
	scaledToZero := p.replicas == 0 && others > 1

	var abandoned bool
	switch {
	case !managed || scaledToZero:
	case marked != "":
		abandoned = true
	case p.fallback().ReturnAfter == "" || p.surgeToStart() > 0:
		// Nobody wants a return any more, or a rollout takes the surge over.
	default:
		lowersBy := p.plan.Status.Return.LastTry.Add(loweringPatience)
		p.requeueAt(lowersBy)
		abandoned = len(p.staying) > p.replicas || !p.reached(lowersBy)
	}
	if abandoned == p.trialAbandoned() {
		return
	}
	if abandoned {
		p.recordTry(marked, fmt.Sprintf("Machine %s was marked for deletion before it replaced a fallback", marked))
	}
	p.plan.Status.Return.Abandoned = abandoned
	p.updateDueReturns()
}

// markedTrial names a trial Machine that has the delete annotation, or returns "". The set may have deleted that
// Machine just as the autoscaler marked it.
func (p *policyPass) markedTrial() string {
	if n := slices.IndexFunc(p.staying, func(m *member) bool { return m.isTrial() && p.markedForDeletion(m) }); n >= 0 {
		return p.staying[n].Machine.Name
	}
	justDeleted := func(m *machinev1.Machine) bool {
		return metav1.HasAnnotation(m.ObjectMeta, TrialAnnotation) &&
			p.markedForDeletion(&member{Member: Member{Machine: m}}) &&
			!p.reached(m.DeletionTimestamp.Add(loweringPatience))
	}
	if n := slices.IndexFunc(p.Leaving, justDeleted); n >= 0 {
		return p.Leaving[n].Name
	}
	return ""
}

// keepsOldMachineAsSurge reports whether the autoscaler has lowered the replicas for an abandoned trial.
func (p *policyPass) keepsOldMachineAsSurge() bool {
	return p.trialAbandoned() && len(p.staying) > p.replicas
}

func (p *policyPass) describeAbandonedTrial() string {
	return fmt.Sprintf("the autoscaler lowered the replicas as it removed trial Machine %s, so an old Machine stays "+
		"beyond them, and no other return is tried until the set is scaled to %d or one of its Machines is deleted",
		p.plan.Status.Return.Machine, p.replicas+1)
}
