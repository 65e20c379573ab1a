package audit

import (
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

func (a *auditor) checkSets() {
	if a.dump && len(a.sets) == 0 {
		a.noteNotChecked("selectors: the input has no MachineSets")
	}
	for _, set := range a.sets {
		if f, ok := a.setAuthority(set); ok {
			a.addFinding(set, f)
		}
		selector, err := metav1.LabelSelectorAsSelector(&set.Spec.Selector)
		if err != nil {
			a.noteNotChecked("the selector of MachineSet %s: %v", nameOf(set), err)
			continue
		}
		if other := a.overlappingSet(set, selector); other != "" {
			a.addFinding(set, Finding{
				Check:    OverlappingSelectors,
				Severity: report.Warning,
				Message:  fmt.Sprintf("its selector {%s} also matches the Machines of MachineSet %s", selector, other),
				Advice: "It can adopt, count and delete any of them that loses its owner. " +
					"A selector cannot be changed, " +
					"so replace this set with one that selects on a label of its own.",
			})
		}
	}
}

// overlappingSet names another set whose present or future Machines the selector matches, or returns "".
func (a *auditor) overlappingSet(set *machinev1.MachineSet, selector labels.Selector) string {
	for _, other := range a.sets {
		if other != set && other.Namespace == set.Namespace &&
			selector.Matches(labels.Set(other.Spec.Template.Labels)) {
			return other.Name
		}
	}
	for _, m := range a.machines {
		owner := mapi.SetName(m)
		inOtherSet := owner != "" && owner != set.Name
		if inOtherSet && m.Namespace == set.Namespace && selector.Matches(labels.Set(m.Labels)) {
			return owner
		}
	}
	return ""
}
