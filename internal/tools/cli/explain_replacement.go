package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud/providers"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/tools/report"
	"github.com/muster/muster/internal/tools/watch"
)

// This file finds out for explain whether a Machine is protected, and whether it is to be replaced. It asks the
// controller's own rules, and notes in Gaps whatever it cannot read.

// A protectionExplanation is a mapi.Protection for scripts.
type protectionExplanation struct {
	// On is "Machine", "Node", or a pod, as in "pod ml/train-0".
	On         string    `json:"on"`
	Annotation string    `json:"annotation"`
	Reason     string    `json:"reason,omitempty"`
	Until      time.Time `json:"until,omitzero"`

	text string
}

// addDisruption is given the Machine's Node, or nil.
func (e *machineExplanation) addDisruption(
	ctx context.Context, c client.WithWatch, m *machinev1.Machine, node *corev1.Node,
) {
	now := time.Now()
	ledger := e.readLedger(ctx, c, m.Namespace, now)
	if m.DeletionTimestamp != nil {
		return
	}
	if reason, marked := m.Annotations[mapi.ReplaceAnnotation]; marked {
		e.Mark = cmp.Or(reason, "no reason was given")
	}
	view := disruptionrules.Describe(m, node)
	if node != nil {
		if survey, err := kube.SurveyPods(ctx, c, []string{node.Name}, now); err == nil {
			view.Pods = survey.On(node.Name)
		} else {
			e.Gaps = append(e.Gaps, "Its pods, which may protect it, cannot be read: "+err.Error())
		}
	}
	if p := view.Protection(now); p != nil {
		e.Protection = &protectionExplanation{protectedObject(p), p.Annotation, p.Reason, p.Until, p.String()}
	}
	e.addReplacement(ctx, c, machinesetrules.Input{
		Now: now, Providers: providers.All(os.Getenv), Ledger: ledger,
		Members: []machinesetrules.Member{{Machine: m, Node: node, Pods: view.Pods}},
	})
}

// addReplacement is given the rules' input, with the Machine as its only member.
func (e *machineExplanation) addReplacement(ctx context.Context, c client.WithWatch, in machinesetrules.Input) {
	m := in.Members[0].Machine
	if e.MachineSet == "" {
		e.Replacement = report.ReplacementWithoutSet(m)
		return
	}
	in.Set = &machinev1.MachineSet{}
	var policy *v1alpha1.MachineSetPolicy
	err := c.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: e.MachineSet}, in.Set)
	if err == nil {
		policy, err = policyOf(ctx, c, in.Set)
	}
	switch {
	case apierrors.IsNotFound(err):
		e.Replacement = report.ReplacementWithoutSet(m)
		return
	case err != nil && !errors.Is(err, errNoPolicyAPI):
		e.Gaps = append(
			e.Gaps,
			"Whether it is to be replaced is not known without its set and its policy: "+err.Error(),
		)
		return
	}
	in.Policy = cmp.Or(policy, &v1alpha1.MachineSetPolicy{})
	if machinesetrules.IsFallback(m) {
		// Whether it is due to return depends on whether another member is on trial.
		for _, other := range e.readMembers(ctx, c, in.Set) {
			if other.Name != m.Name {
				in.Members = append(in.Members, machinesetrules.Member{Machine: other})
			}
		}
	}
	var platformErr error
	in.Platform, platformErr = kube.NewSource(c, true).Platform(ctx)
	budgets := budgetResource.newFeed(c, m.Namespace)
	budgetsErr := budgets.Load(ctx)
	in.Budgets.Items = budgets.Items()

	e.Replacement = report.ReplacementInSet(m, policy, machinesetrules.Standings(in)[m.Name])
	if e.Replacement == nil {
		return
	}
	if platformErr != nil && !in.Platform.OpenShift() && len(e.Replacement.Fields) > 0 {
		e.Gaps = append(e.Gaps, "OpenShift's own defaults may be among these fields: "+platformErr.Error())
	}
	if budgetsErr != nil && watch.StatusOfListError(budgetsErr) != watch.Absent && e.Replacement.Cause != "" {
		e.Gaps = append(e.Gaps, "The budgets, which may hold its replacement, cannot be read: "+budgetsErr.Error())
	}
}

func printReplacement(out *screen, r *report.Replacement) {
	if r == nil {
		return
	}
	printSection(out, "Replacement", [][]span{
		{boldSpan("Why"), {text: r.Why}}, {boldSpan("Now"), {text: r.Detail}}, {boldSpan("Next"), {text: r.Advice}},
	})
	var rows [][]span
	for _, f := range r.Fields {
		rows = append(rows, plainRow(f.Path, f.Change()))
	}
	printSection(out, "Differences from the template", rows)
}
