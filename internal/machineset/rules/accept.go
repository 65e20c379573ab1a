package rules

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
)

// acceptSpec works out which part of the policy is in force. What cannot be honoured is left out
// and reported in the Accepted condition, and the rest applies.
func (p *policyPass) acceptSpec() {
	p.spec = *p.Policy.Spec.DeepCopy()
	problems := slices.Concat(p.dropUnsupportedFallbacks(), p.dropUnsupportedZones(), p.acceptEvacuations(),
		p.onDemandLimitProblems(), p.rebalanceProblems(), p.dropShortMaxAge(),
		p.raiseShortReturnAfter(), p.acceptKeepFailed())
	replaces := p.spec.Rollout != nil || p.spec.ReplaceFailed || p.spec.ReplaceOnRebalance
	switch {
	case replaces && makesControlPlane(p.Set):
		problems = slices.Insert(problems, 0, "the set makes control-plane Machines, which a policy never replaces")
		p.accepted = unmet(v1alpha1.Accepted, v1alpha1.ReasonControlPlane, strings.Join(problems, "; "))
	case len(problems) > 0:
		message := strings.Join(problems, "; ") + "; the rest of the policy is in force"
		p.accepted = unmet(v1alpha1.Accepted, v1alpha1.ReasonUnsupported, message)
	default:
		idle := strings.Trim(p.describeIdleFields()+"; "+p.describeIdleKeepFailed(), "; ")
		p.accepted = met(v1alpha1.Accepted, v1alpha1.ReasonInForce, idle)
	}
}

// dropUnsupportedFallbacks also drops, without reporting them, the fallbacks that the template already asks for.
func (p *policyPass) dropUnsupportedFallbacks() (problems []string) {
	f := p.spec.Fallback
	if f == nil {
		return nil
	}
	requested := p.template.Requested()
	var supported []string
	for _, name := range f.InstanceTypes {
		if name == requested.InstanceType {
			continue
		}
		if err := p.checkVariant(template.Variant{InstanceType: name}, mapi.InstanceTypeLabel); err != nil {
			problems = append(problems, fmt.Sprintf("spec.fallback.instanceTypes: %s: %v", name, err))
			continue
		}
		supported = append(supported, name)
	}
	f.InstanceTypes = supported

	f.OnDemand = f.OnDemand && !requested.OnDemand
	if !f.OnDemand {
		return problems
	}
	if err := p.checkVariant(template.Variant{OnDemand: true}, mapi.InterruptibleLabel); err != nil {
		problems = append(problems, fmt.Sprintf("spec.fallback.onDemand: %v", err))
		f.OnDemand = false
	}
	return problems
}

func (p *policyPass) dropUnsupportedZones() (problems []string) {
	// The list is filtered in place because it is fingerprinted, and nil differs from empty in JSON.
	p.spec.Zones = slices.DeleteFunc(p.spec.Zones, func(z v1alpha1.Zone) bool {
		err := p.checkVariant(template.Variant{Zone: z.Name, Subnet: z.Subnet}, mapi.ZoneLabel)
		// Nothing is launched in an evacuated zone, so it needs no subnet.
		if err != nil && !z.Evacuate {
			problems = append(problems, fmt.Sprintf("spec.zones: %s: %v", z.Name, err))
		}
		return err != nil
	})
	return problems
}

// checkVariant returns why a variant cannot be used. label is the Machine's label that the variant changes.
func (p *policyPass) checkVariant(v template.Variant, label string) error {
	if selectsOn(p.Set.Spec.Selector, label) {
		return fmt.Errorf("the set selects on label %s, which such a Machine would not match", label)
	}
	_, err := p.template.Vary(v)
	return err
}

func selectsOn(selector metav1.LabelSelector, label string) bool {
	_, ok := selector.MatchLabels[label]
	return ok || slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		return r.Key == label
	})
}

// rebalanceProblems reports a cloud that gives no rebalance warnings. replaceOnRebalance stays in
// force all the same, because something other than the cloud may warn a Node.
func (p *policyPass) rebalanceProblems() []string {
	varier := p.template.Varier()
	if !p.spec.ReplaceOnRebalance || varier == nil || varier.WarnsEarly() {
		return nil
	}
	name := varier.Traits().Name
	return []string{fmt.Sprintf("spec.replaceOnRebalance: %s gives no warning before its termination notice", name)}
}

// describeIdleFields names the fields that are in force but have nothing to act on.
func (p *policyPass) describeIdleFields() string {
	var idle []string
	if ptr.Deref(p.Policy.Spec.Fallback, v1alpha1.Fallback{}).OnDemand {
		idle = append(idle, "fallback.onDemand")
	}
	if p.spec.ReplaceOnRebalance {
		idle = append(idle, "replaceOnRebalance")
	}
	if len(idle) == 0 || !p.template.Requested().OnDemand {
		return ""
	}
	return "the template does not ask for spot instances, so nothing comes of " + strings.Join(idle, " or ")
}
