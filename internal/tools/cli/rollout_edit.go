package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/tools/report"
)

// A rolloutEdit changes a policy that has a rollout, and returns the outcome to print.
type rolloutEdit func(*machinev1.MachineSet, *v1alpha1.MachineSetPolicy) (outcome string, err error)

// tryEdit edits the copy of a policy, which may be nil.
func (o *rolloutOptions) tryEdit(set *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy) (string, error) {
	if err := requireRollout(set, policy); err != nil {
		return "", err
	}
	return o.edit(set, policy)
}

// editEach goes on after a failure, so that one set cannot keep the others from being paused.
func (o *rolloutOptions) editEach(ctx context.Context, c client.Client, sets []*machinev1.MachineSet) error {
	out := newScreen(o.cmd.OutOrStdout())
	var failures []error
	for _, set := range sets {
		switch outcome, err := o.apply(ctx, c, set); {
		case err == nil:
			out.line(span{text: asInvoked(o.cmd, outcome)})
		case len(sets) > 1:
			failures = append(failures, fmt.Errorf("MachineSet %s was not changed: %w", set.Name, err))
		default:
			return err
		}
	}
	return errors.Join(append(failures, out.err)...)
}

// apply edits the policy under a precondition, so that it never turns on a rollout that somebody has just turned off.
func (o *rolloutOptions) apply(
	ctx context.Context, c client.Client, set *machinev1.MachineSet,
) (outcome string, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		policy, err := policyOf(ctx, c, set)
		if err != nil {
			return err
		}
		before := policy.DeepCopy()
		if outcome, err = o.tryEdit(set, policy); err != nil {
			return err
		}
		return withAdvice(c.Patch(ctx, policy,
			client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
	})
	return outcome, err
}

func pauseRollout(_ *machinev1.MachineSet, p *v1alpha1.MachineSetPolicy) (string, error) {
	if p.Spec.Rollout.Paused {
		return fmt.Sprintf("The rollout of %s is already paused.", p.Name), nil
	}
	p.Spec.Rollout.Paused = true
	return fmt.Sprintf("The rollout of %s is paused. "+
		"Launches and drains that have begun go on, and the set still scales.", p.Name), nil
}

// resumeRollout lifts one obstacle at a time, so that the end of a pause does not promote a canary as well.
func resumeRollout(set *machinev1.MachineSet, p *v1alpha1.MachineSetPolicy) (string, error) {
	rollout, current := p.Spec.Rollout, report.StatusIsCurrent(set, p)
	switch {
	case rollout.Paused && awaitsPromotion(p):
		rollout.Paused = false
		return fmt.Sprintf("The rollout of %s goes on as far as its canary. Resume it again to promote that.",
			p.Name), nil
	case rollout.Paused:
		rollout.Paused = false
		return fmt.Sprintf("The rollout of %s goes on.", p.Name), nil
	case rollout.PauseAfter > 0 && !current:
		return "", fmt.Errorf("the status of %s does not describe its latest change yet, so no canary can be "+
			"promoted: wait for the canary with `%s`", p.Name, canaryWaitCommand(set))
	case current && awaitsPromotion(p):
		return promoteCanary(p), nil
	case current && report.Rollout(p).Reason == v1alpha1.ReasonRolloutHeld:
		return fmt.Sprintf("The rollout of %s is not paused, but held: %s.", p.Name, report.Rollout(p).Detail), nil
	}
	return fmt.Sprintf("The rollout of %s is not paused.", p.Name), nil
}

func canaryWaitCommand(set *machinev1.MachineSet) string {
	return fmt.Sprintf("muster rollout status %s -n %s --until canary", set.Name, set.Namespace)
}

// awaitsPromotion reports whether the status has a canary that nobody has promoted.
func awaitsPromotion(p *v1alpha1.MachineSetPolicy) bool {
	return p.Status.Canary != "" && p.Annotations[machinesetrules.PromotedAnnotation] != p.Status.Canary
}

// canaryIsReady reports whether a rollout waits for nothing but its promotion.
func canaryIsReady(p *v1alpha1.MachineSetPolicy) bool {
	return awaitsPromotion(p) && !isPaused(p) && report.Rollout(p).Reason == v1alpha1.ReasonRolloutPaused
}

func isPaused(p *v1alpha1.MachineSetPolicy) bool {
	return p.Spec.Rollout != nil && p.Spec.Rollout.Paused
}

func promoteCanary(p *v1alpha1.MachineSetPolicy) string {
	outcome := fmt.Sprintf("The canary of %s is promoted, and the rollout goes on.", p.Name)
	if !canaryIsReady(p) {
		outcome = fmt.Sprintf("The canary of %s is promoted early, so the rollout will not pause for it. Now: %s.",
			p.Name, report.Rollout(p).Detail)
	}
	metav1.SetMetaDataAnnotation(&p.ObjectMeta, machinesetrules.PromotedAnnotation, p.Status.Canary)
	return outcome
}

func restartRollout(set *machinev1.MachineSet, p *v1alpha1.MachineSetPolicy) (string, error) {
	// A restart that cannot begin now would be remembered, and would replace every Machine
	// unexpectedly once the obstacle had gone.
	if err := checkRolloutInForce(set, p); err != nil {
		return "", err
	}
	if p.Spec.Rollout.Paused {
		return "", fmt.Errorf("the rollout of %s is paused, so nothing would be replaced: resume it first", p.Name)
	}
	p.Spec.Rollout.Restart = time.Now().UTC().Format(time.RFC3339Nano)
	return fmt.Sprintf("Every Machine of %s will be replaced.", p.Name), nil
}
