package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

// The methods in this file are what only the MachineSet controller asks of Kubernetes.

func ofSet(set *machinev1.MachineSet, selector labels.Selector) func(*machinev1.Machine) bool {
	return func(m *machinev1.Machine) bool {
		return mapi.SetName(m) == set.Name || selectedBy(selector)(m)
	}
}

func (p *process) MachinesOfSet(
	_ context.Context, set *machinev1.MachineSet, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	return p.machines.Select(ofSet(set, selector)), nil
}

func (p *process) FreshMachineSets(context.Context, string) ([]*machinev1.MachineSet, error) {
	return freshAll(p, p.w.api.Sets)
}

func (p *process) FreshMachinesOfSet(
	_ context.Context, set *machinev1.MachineSet, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	return freshList(p, p.w.api.Machines, ofSet(set, selector))
}

func (p *process) FreshNodesOf(_ context.Context, machines []*machinev1.Machine) ([]*corev1.Node, error) {
	return freshList(p, p.w.api.Nodes, func(n *corev1.Node) bool {
		return slices.ContainsFunc(machines, func(m *machinev1.Machine) bool {
			return nodeNameOf(m) == n.Name || strings.EqualFold(machinesetrules.ProviderIDOf(m), n.Spec.ProviderID)
		})
	})
}

func (p *process) SurveyPods(_ context.Context, _ []string, now time.Time) (*disruptionrules.PodSurvey, error) {
	pods, err := freshList(p, p.w.api.Pods, func(*corev1.Pod) bool { return true })
	survey := disruptionrules.NewPodSurvey(nil, now)
	for _, pod := range pods {
		survey.Add(pod)
	}
	return survey, err
}
