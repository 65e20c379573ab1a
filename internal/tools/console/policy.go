package console

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/tools/report"
)

// A policyRow is what the lists show of a set's policy. The counts come from the policy's status.
type policyRow struct {
	// Rollout is nil unless a rollout is under way.
	Rollout          *pageSummary          `json:"rollout,omitempty"`
	Desired          int32                 `json:"desired"`
	UpdatedAvailable int32                 `json:"updatedAvailable"`
	Outdated         int32                 `json:"outdated"`
	Deleting         int32                 `json:"deleting"`
	Fallback         int32                 `json:"fallback"`
	Shortages        []string              `json:"shortages,omitempty"`
	Zones            []v1alpha1.ZoneStatus `json:"zones,omitempty"`
	// Evacuate names the zones that the policy empties.
	Evacuate []string `json:"evacuate,omitempty"`
	// Canary is rollout.pauseAfter while that limits the rollout, and otherwise zero.
	Canary int32 `json:"canary,omitempty"`
}

// policyOf returns a set's policy, or nil if the set has none or policies cannot be read.
func (c *cluster) policyOf(s *machinev1.MachineSet) *v1alpha1.MachineSetPolicy {
	return c.policies.find(client.ObjectKeyFromObject(s))
}

func newPolicyRow(p *v1alpha1.MachineSetPolicy, now time.Time) *policyRow {
	if p == nil {
		return nil
	}
	s := p.Status
	row := &policyRow{Desired: s.Desired, UpdatedAvailable: s.UpdatedAvailable, Outdated: s.Outdated,
		Deleting: s.Deleting, Fallback: s.Fallback, Zones: s.Zones}
	if report.RolloutUnderWay(p) {
		row.Rollout = new(pageSummaryOf(report.Rollout(p)))
	}
	for _, z := range p.Spec.Zones {
		if z.Evacuate {
			row.Evacuate = append(row.Evacuate, z.Name)
		}
	}
	if s.Canary != "" && p.Spec.Rollout != nil {
		row.Canary = p.Spec.Rollout.PauseAfter
	}
	for _, shortage := range report.Shortages(p, now) {
		row.Shortages = append(row.Shortages, report.DescribeShortage(shortage))
	}
	return row
}

// A policyPage is the rest of what a set's page shows of its policy.
type policyPage struct {
	Settings   []report.Fact `json:"settings,omitempty"`
	Notices    []report.Fact `json:"notices,omitempty"`
	Conditions []condition   `json:"conditions,omitempty"`
	// Members has the set's Machines by name, except those that are being deleted.
	Members map[string]templateMatch `json:"members"`
}

// A templateMatch says how a Machine compares with its set's template.
type templateMatch struct {
	// Outdated says how the Machine differs from the template, or is empty.
	Outdated string `json:"outdated,omitempty"`
	Fallback bool   `json:"fallback,omitempty"`
}

func (c *Console) newPolicyPage(s *machinev1.MachineSet, p *v1alpha1.MachineSetPolicy, now time.Time) *policyPage {
	if p == nil {
		return nil
	}
	page := &policyPage{
		Settings: report.Settings(p), Notices: report.Notices(p, now), Members: map[string]templateMatch{},
	}
	for _, c := range p.Status.Conditions {
		page.Conditions = append(page.Conditions,
			condition{"Policy " + c.Type, string(c.Status), c.Reason, c.Message, seconds(c.LastTransitionTime.Time)})
	}
	in := machinesetrules.Input{Now: now, Providers: c.Providers, Policy: p, Set: s}
	for _, m := range c.cluster.membersOf(s) {
		in.Members = append(in.Members, machinesetrules.Member{Machine: m})
	}
	var differences map[string]string
	// Differences are shown only if the controller counts some, because it also knows the cluster's defaults.
	if p.Status.Outdated > 0 {
		differences = machinesetrules.Differences(in)
	}
	for _, m := range in.Members {
		page.Members[m.Machine.Name] = templateMatch{
			Outdated: differences[m.Machine.Name], Fallback: machinesetrules.IsFallback(m.Machine),
		}
	}
	return page
}
