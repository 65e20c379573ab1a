package rules

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
)

// accept settles which part of the policy is in force, and reports whether there
// is a set to apply it to. What cannot be honoured is left out, and the rest holds.
func (s *steward) accept() bool {
	if obstacle := s.obstacle(); obstacle != nil {
		s.accepted = unmet(v1alpha1.Accepted, obstacle.reason, obstacle.message)
		return false
	}
	s.spec, s.replicas, s.template = *s.Policy.Spec.DeepCopy(), mapi.Replicas(s.Set), newTemplate(s.Input)
	refused := slices.Concat(s.acceptFallback(), s.acceptZones(), s.acceptRebalance())
	replaces := s.spec.Rollout != nil || s.spec.ReplaceFailed || s.spec.ReplaceOnRebalance
	switch {
	case replaces && MakesControlPlane(s.Set):
		s.accepted = unmet(v1alpha1.Accepted, v1alpha1.ReasonControlPlane, strings.Join(append(
			[]string{"the set makes control-plane Machines, which a policy never replaces"}, refused...), "; "))
	case len(refused) > 0:
		s.accepted = unmet(v1alpha1.Accepted, v1alpha1.ReasonUnsupported,
			strings.Join(refused, "; ")+"; the rest of the policy is in force")
	default:
		s.accepted = met(v1alpha1.Accepted, v1alpha1.ReasonInForce, s.idleFields())
	}
	return true
}

func (s *steward) obstacle() *hold {
	if s.Set == nil {
		return &hold{v1alpha1.ReasonNoMachineSet,
			fmt.Sprintf("there is no MachineSet named %s in this namespace", s.Policy.Name)}
	}
	if verdict := authority.OfSet(s.Set); !verdict.Ours() {
		return &hold{v1alpha1.ReasonNotAuthoritative,
			fmt.Sprintf("the set's authoritativeAPI is %s, so Muster does not act on it", verdict.API)}
	}
	if _, err := Selector(s.Set); err != nil {
		return &hold{v1alpha1.ReasonInvalidMachineSet, "the set is invalid: " + err.Error()}
	}
	return nil
}

func (s *steward) acceptFallback() (refused []string) {
	f := s.spec.Fallback
	if f == nil {
		return nil
	}
	f.InstanceTypes = slices.DeleteFunc(f.InstanceTypes, func(name string) bool {
		return name == s.template.asks.InstanceType ||
			s.refuses(&refused, "fallback.instanceTypes: "+name, cloud.Variant{InstanceType: name},
				mapi.InstanceTypeLabel)
	})
	f.OnDemand = f.OnDemand && !s.template.asks.OnDemand &&
		!s.refuses(&refused, "fallback.onDemand", cloud.Variant{OnDemand: true}, mapi.InterruptibleLabel)
	return refused
}

func (s *steward) acceptZones() (refused []string) {
	s.spec.Zones = slices.DeleteFunc(s.spec.Zones, func(z v1alpha1.Zone) bool {
		return s.refuses(&refused, "zones: "+z.Name, cloud.Variant{Zone: z.Name, Subnet: z.Subnet}, mapi.ZoneLabel)
	})
	return refused
}

// refuses reports whether a variant, which shows in that label, cannot be used, and notes why.
func (s *steward) refuses(refused *[]string, field string, v cloud.Variant, label string) bool {
	_, err := s.template.vary(v)
	if selects(s.Set.Spec.Selector, label) {
		err = fmt.Errorf("the set selects on label %s, which such a Machine would not match", label)
	}
	if err != nil {
		*refused = append(*refused, fmt.Sprintf("spec.%s: %v", field, err))
	}
	return err != nil
}

func selects(selector metav1.LabelSelector, label string) bool {
	_, ok := selector.MatchLabels[label]
	return ok || slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		return r.Key == label
	})
}

// The rule stays on, for something other than the cloud may warn a Node.
func (s *steward) acceptRebalance() []string {
	if v := s.template.varier; s.spec.ReplaceOnRebalance && v != nil && !v.WarnsEarly() {
		return []string{fmt.Sprintf("spec.replaceOnRebalance: %s gives no warning before its termination notice",
			v.Traits().Name)}
	}
	return nil
}

// idleFields names what is in force, and has nothing to act on.
func (s *steward) idleFields() string {
	var idle []string
	if ptr.Deref(s.Policy.Spec.Fallback, v1alpha1.Fallback{}).OnDemand {
		idle = append(idle, "fallback.onDemand")
	}
	if s.spec.ReplaceOnRebalance {
		idle = append(idle, "replaceOnRebalance")
	}
	if len(idle) == 0 || !s.template.asks.OnDemand {
		return ""
	}
	return "the template does not ask for spot instances, so nothing comes of " + strings.Join(idle, " or ")
}
