package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud/providers"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/tools/report"
)

// This file says what will hold the replacement of marked Machines, and what their replacements will be like.

func (o *replaceOptions) printOutlook(ctx context.Context, c client.Client, f *replaceFleet, batches []*replaceBatch) {
	now := time.Now()
	gate := disruptionrules.New(o.gateInput(ctx, c, f, now))
	ask := gate.LastingWait
	if f.nodesKnown {
		// Without Nodes, every Machine would seem to be down, and so to use up the budgets.
		ask = func(r disruptionrules.Request) *disruptionrules.Wait {
			return cmp.Or(gate.LastingWait(r), gate.Check(r))
		}
	}
	survey := o.surveyPods(ctx, c, batches, now)
	var members []machinesetrules.Member
	var notes []string
	standings := map[string]machinesetrules.Standing{}
	for _, b := range batches {
		policy := cmp.Or(b.policy, policyResource.newObject())
		members, notes = append(members, b.members...), append(notes, policyHolds(b, policy)...)
		maps.Copy(standings, standingsOf(b, policy, now))
	}
	for _, note := range slices.Concat(notes, o.placementNotes(batches)) {
		warn(o.cmd, "%s.", note)
	}
	o.warnOfEach(members, func(m machinesetrules.Member) string {
		request := disruptionrules.Request{
			Machine: disruptionrules.Describe(m.Machine, m.Node), Cause: disruptionrules.Replace,
		}
		request.Pods = survey.On(mapi.NodeName(m.Machine))
		if wait := ask(request); wait != nil {
			return "the replacement waits, because " + wait.Message
		}
		return ""
	})
	o.warnOfEach(members, func(m machinesetrules.Member) string { return describeChange(standings[m.Machine.Name]) })
}

// gateInput leaves out what the user may not read, and says so.
func (o *replaceOptions) gateInput(
	ctx context.Context, c client.Client, f *replaceFleet, now time.Time,
) disruptionrules.Input {
	in, namespace := disruptionrules.Input{Now: now, Sets: f.sets}, f.sets[0].Namespace
	for _, m := range f.members {
		in.Machines = append(in.Machines, disruptionrules.Describe(m.Machine, m.Node))
	}
	if !f.nodesKnown {
		warn(o.cmd, "Nodes cannot be listed, so what they and their pods hold up could not be checked.")
	}
	var err error
	if in.Stored, err = fetchLedger(ctx, c, namespace); err != nil {
		in.Stored = disruptionrules.Stored{}
		warn(o.cmd, "Whether there is a freeze could not be checked: %v.", err)
	}
	var budgets v1alpha1.MachineDisruptionBudgetList
	if err := c.List(ctx, &budgets, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
		warn(o.cmd, "The budgets could not be checked: %v.", err)
	}
	for n := range budgets.Items {
		in.Budgets.Items = append(in.Budgets.Items, &budgets.Items[n])
	}
	return in
}

func (o *replaceOptions) surveyPods(
	ctx context.Context, c client.Client, batches []*replaceBatch, now time.Time,
) *disruptionrules.PodSurvey {
	var nodes []string
	for _, b := range batches {
		for _, m := range b.members {
			if m.Node != nil {
				nodes = append(nodes, m.Node.Name)
			}
		}
	}
	survey, err := kube.SurveyPods(ctx, c, nodes, now)
	if err != nil {
		warn(o.cmd, "Whether pods protect the Machines could not be checked: %v.", err)
	}
	return survey
}

// warnOfEach prints each note once, with the Machines that share it. note returns "" for a Machine without one.
func (o *replaceOptions) warnOfEach(members []machinesetrules.Member, note func(machinesetrules.Member) string) {
	var notes []string
	names := map[string][]string{}
	for _, m := range members {
		if text := note(m); text != "" {
			if names[text] == nil {
				notes = append(notes, text)
			}
			names[text] = append(names[text], m.Machine.Name)
		}
	}
	for _, text := range notes {
		who := names[text][0]
		if more := len(names[text]) - 1; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		warn(o.cmd, "Machine %s: %s.", who, text)
	}
}

// policyHolds words what in a set's own policy delays its replacements, or changes their order.
func policyHolds(b *replaceBatch, policy *v1alpha1.MachineSetPolicy) (notes []string) {
	resume := fmt.Sprintf("`muster rollout resume %s -n %s`", b.set.Name, b.set.Namespace)
	switch rollout := report.Rollout(policy); {
	case isPaused(policy):
		notes = append(
			notes,
			fmt.Sprintf("The rollout of %s is paused, so replacements wait for %s", b.set.Name, resume),
		)
	case awaitsPromotion(policy):
		notes = append(notes, fmt.Sprintf("The rollout of %s stops at its canary, so replacements may wait for %s",
			b.set.Name, resume))
	case rollout.Reason == v1alpha1.ReasonRolloutStalled:
		notes = append(notes, fmt.Sprintf("The rollout of %s has stalled, so replacements may wait: %s",
			b.set.Name, rollout.Detail))
	}
	if rollout := policy.Spec.Rollout; rollout != nil {
		if surge, _ := machinesetrules.Bounds(rollout, mapi.Replicas(b.set)); surge == 0 {
			notes = append(notes, fmt.Sprintf("The policy of %s allows no surge, so each Machine goes before its "+
				"replacement starts", b.set.Name))
		}
	}
	return notes
}

// placementNotes says where a replacement may turn out like the Machine that the filters chose.
func (o *replaceOptions) placementNotes(batches []*replaceBatch) (notes []string) {
	evacuated := func(z v1alpha1.Zone) bool { return z.Name == o.zone && z.Evacuate }
	var inZone, withFallback []string
	for _, b := range batches {
		spec := cmp.Or(b.policy, policyResource.newObject()).Spec
		if o.zone != "" && !slices.ContainsFunc(spec.Zones, evacuated) {
			inZone = append(inZone, b.set.Name)
		}
		if o.fallback && spec.Fallback != nil {
			withFallback = append(withFallback, b.set.Name)
		}
	}
	if len(inZone) > 0 {
		notes = append(notes, fmt.Sprintf("The replacements in %s may land in %s again, unless the set's policy has "+
			"evacuate for that zone in spec.zones", strings.Join(inZone, ", "), o.zone))
	}
	if len(withFallback) > 0 {
		notes = append(notes, fmt.Sprintf("The replacements in %s fall back again if capacity is still short, or "+
			"while `muster explain machineset` lists the shortage", strings.Join(withFallback, ", ")))
	}
	return notes
}

// standingsOf compares the Machines with the template. It leaves the rollout out, because a replacement also gets what
// would start no rollout, such as a new boot image on OpenShift.
func standingsOf(
	b *replaceBatch,
	policy *v1alpha1.MachineSetPolicy,
	now time.Time,
) map[string]machinesetrules.Standing {
	if report.StatusIsCurrent(b.set, policy) && policy.Status.Outdated+policy.Status.OlderImage == 0 {
		// The controller also knows the cluster's defaults, so its word counts.
		return nil
	}
	bare := policy.DeepCopy()
	bare.Spec.Rollout = nil
	return machinesetrules.Standings(machinesetrules.Input{
		Now: now, Providers: providers.All(os.Getenv), Set: b.set, Policy: bare, Members: b.members,
	})
}

func describeChange(s machinesetrules.Standing) string {
	switch {
	case len(s.Fields) > 0:
		return "the replacement follows the template, and so differs in " + template.ListPaths(s.Fields)
	case s.Difference != "":
		return "the replacement follows the template, and " + s.Difference
	}
	return ""
}
