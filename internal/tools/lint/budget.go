package lint

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/yamlfile"
)

func budgetSpecOf(object yamlfile.Value) (spec v1alpha1.MachineDisruptionBudgetSpec, ok bool) {
	written := object.Field("spec")
	return spec, written.Type == yamlfile.Map && json.Unmarshal(written.JSON(), &spec) == nil
}

// checkBudget reports what the controller would put in a MachineDisruptionBudget's Accepted condition.
func (c *checker) checkBudget(object yamlfile.Value) {
	spec, ok := budgetSpecOf(object)
	if !ok {
		return // The earlier checks name what is missing or cannot be decoded.
	}
	c.refuseNew(disruptionrules.ValidateBudget(spec))
	// A misspelt field has been reported already, and would explain this warning.
	if why := whyNothingIsLimited(spec); why != "" && len(c.found) == 0 {
		c.warn("spec", "the budget limits nothing: %s", why)
	}
}

func whyNothingIsLimited(spec v1alpha1.MachineDisruptionBudgetSpec) string {
	switch {
	case spec.OneZoneAtATime, spec.MaxDisrupted != nil && spec.MaxDisrupted.StrVal != "100%":
		return ""
	case len(spec.Windows) == 0:
		return "give it a maxDisrupted below 100%, windows or oneZoneAtATime"
	case slices.Equal(spec.Reasons, []v1alpha1.DisruptionReason{v1alpha1.ForRebalance}):
		return "windows never hold a Rebalance, which is its only reason"
	}
	return ""
}

// launchLabels are those that the controller gives a Machine, so a manifest does not show them.
var launchLabels = []string{mapi.RegionLabel, mapi.ZoneLabel, mapi.InstanceTypeLabel, mapi.InterruptibleLabel}

// A selectorCheck finds the budgets that select none of the Machines that the files describe.
type selectorCheck struct {
	budgets  []selectingBudget
	machines []labelledMachine
}

type selectingBudget struct {
	namespace string
	selector  labels.Selector
	// warning is reported if the budget selects nothing.
	warning Finding
}

// A labelledMachine is a Machine, or a set's template.
type labelledMachine struct {
	namespace string
	labels    labels.Set
}

var machineLabelPaths = map[string]string{"Machine": "metadata.labels", "MachineSet": "spec.template.metadata.labels"}

func (s *selectorCheck) add(o yamlfile.Object, kind string) {
	namespace := valueAt(o.Value, "metadata.namespace").Text
	if path, ok := machineLabelPaths[kind]; ok {
		m := labelledMachine{namespace, labels.Set{}}
		for _, label := range valueAt(o.Value, path).Children {
			m.labels[label.Key] = label.Text
		}
		s.machines = append(s.machines, m)
	}
	if kind != budgetKind || o.CheckSize() != nil {
		return
	}
	spec, ok := budgetSpecOf(o.Value)
	selector, err := metav1.LabelSelectorAsSelector(&spec.Selector)
	if !ok || err != nil {
		return
	}
	requirements, _ := selector.Requirements()
	requirements = slices.DeleteFunc(requirements, func(r labels.Requirement) bool {
		return slices.Contains(launchLabels, r.Key())
	})
	const path = "spec.selector"
	s.budgets = append(s.budgets, selectingBudget{namespace, labels.NewSelector().Add(requirements...), Finding{
		File: o.File, Line: o.Lines().Of(path), Severity: cloud.SeverityWarning, Kind: kind,
		Name: conditions.Clip(o.Name()), Path: path,
		Message: "matches no Machine, and no MachineSet's template, in these files and the budget's namespace",
	}})
}

// findings is empty if the files describe no Machine, because a budget is often kept apart from the sets.
func (s *selectorCheck) findings() (found []Finding) {
	for _, b := range s.budgets {
		if len(s.machines) > 0 && !slices.ContainsFunc(s.machines, b.selects) {
			found = append(found, b.warning)
		}
	}
	return found
}

// selects assumes that an object without a namespace may be applied to any.
func (b selectingBudget) selects(m labelledMachine) bool {
	together := b.namespace == m.namespace || b.namespace == "" || m.namespace == ""
	return together && b.selector.Matches(m.labels)
}
