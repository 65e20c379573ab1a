package controller

import (
	"context"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/disruption/ledger"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

type (
	noLedger struct{ ledger.API }
	noBudget struct{}
)

func (noLedger) Ledger(context.Context, string) (*corev1.ConfigMap, error)      { return nil, nil }
func (noLedger) FreshLedger(context.Context, string) (*corev1.ConfigMap, error) { return nil, nil }

func (noBudget) Budgets(context.Context, string) (none disruptionrules.Budgets)      { return none }
func (noBudget) FreshBudgets(context.Context, string) (none disruptionrules.Budgets) { return none }

// heldSet serves a set whose one Machine is marked for replacement, and has one pod.
type heldSet struct {
	API
	set                     *machinev1.MachineSet
	policy                  *v1alpha1.MachineSetPolicy
	machine                 *machinev1.Machine
	node                    *corev1.Node
	pod                     *corev1.Pod
	lists, surveys, created int
}

func newHeldSet(protection string) *heldSet {
	s := &heldSet{
		set: &machinev1.MachineSet{}, policy: &v1alpha1.MachineSetPolicy{}, node: &corev1.Node{}, pod: &corev1.Pod{},
	}
	s.set.Name, s.set.UID, s.set.Spec.Replicas = "set", "set", new(int32(1))
	s.set.Spec.Selector.MatchLabels = map[string]string{"set": "set"}
	s.set.Spec.Template.Labels = s.set.Spec.Selector.MatchLabels
	s.machine = mapi.NewMachine(s.set)
	s.machine.Name, s.node.Name, s.pod.Spec.NodeName = "machine", "node", "node"
	s.machine.Annotations = map[string]string{mapi.ReplaceAnnotation: ""}
	s.machine.Spec.ProviderID, s.node.Spec.ProviderID = new("id"), "id"
	s.machine.Status.NodeRef = &corev1.ObjectReference{Name: "node"}
	s.machine.Status.Conditions = []machinev1.Condition{conditions.True(conditions.Ready, conditions.NodeReady, "")}
	s.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	s.pod.Annotations = map[string]string{mapi.DoNotDisruptAnnotation: protection}
	return s
}

func (*heldSet) Installed() bool                                      { return true }
func (*heldSet) Event(runtime.Object, string, string, string)         {}
func (*heldSet) Platform(context.Context) (p cloud.Platform, _ error) { return p, nil }
func (s *heldSet) Node(context.Context, string) (*corev1.Node, error) { return s.node, nil }

func (s *heldSet) MachineSet(context.Context, types.NamespacedName) (*machinev1.MachineSet, error) {
	return s.set, nil
}

func (s *heldSet) FreshMachineSet(context.Context, types.NamespacedName) (*machinev1.MachineSet, error) {
	return s.set, nil
}

func (s *heldSet) Policy(context.Context, types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	return s.policy, nil
}

func (s *heldSet) FreshPolicy(context.Context, types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	return s.policy, nil
}

func (s *heldSet) MachinesOfSet(context.Context, *machinev1.MachineSet, labels.Selector) ([]*machinev1.Machine, error) {
	return []*machinev1.Machine{s.machine}, nil
}

func (s *heldSet) FreshMachinesOfSet(
	ctx context.Context, set *machinev1.MachineSet, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	s.lists++
	return s.MachinesOfSet(ctx, set, selector)
}

func (s *heldSet) FreshNodesOf(context.Context, []*machinev1.Machine) ([]*corev1.Node, error) {
	s.lists++
	return []*corev1.Node{s.node}, nil
}

func (s *heldSet) SurveyPods(_ context.Context, _ []string, now time.Time) (*disruptionrules.PodSurvey, error) {
	s.surveys++
	survey := disruptionrules.NewPodSurvey(nil, now)
	survey.Add(s.pod)
	return survey, nil
}

func (s *heldSet) CreateMachine(_ context.Context, m *machinev1.Machine) (*machinev1.Machine, error) {
	s.created++
	return m, nil
}

func (s *heldSet) PatchMachine(_ context.Context, _, to *machinev1.Machine) (*machinev1.Machine, error) {
	s.machine = to
	return to, nil
}

func (s *heldSet) PatchMachineStatus(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	return s.PatchMachine(ctx, from, to)
}

func (s *heldSet) PatchMachineSetStatus(_ context.Context, _, to *machinev1.MachineSet) error {
	s.set = to
	return nil
}

func (s *heldSet) PatchPolicyStatus(_ context.Context, _, to *v1alpha1.MachineSetPolicy) error {
	s.policy = to
	return nil
}

func TestSetThatAPodHoldsPollsOnlyThePodsOfItsNode(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		protection string
		finishes   bool
		goesOn     time.Duration
	}{
		"the pod finishes":    {"training", true, 330 * time.Second},
		"its protection ends": {"until 2030-01-01T00:05:15Z: training", false, 315 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			s, now := newHeldSet(c.protection), start
			r := &Reconciler{
				API: s, Policies: s, Ledgers: noLedger{}, Budgets: noBudget{},
				Now: func() time.Time { return now }, Created: func(*machinev1.Machine) {},
			}
			pass := func() time.Duration {
				requeue, err := r.Reconcile(t.Context(), types.NamespacedName{})
				if err != nil {
					t.Fatal(err)
				}
				return requeue
			}
			pass()
			pass()
			s.lists, s.surveys = 0, 0
			// Changes to Nodes wake the set every second.
			for range 305 {
				now = now.Add(time.Second)
				pass()
			}
			if s.lists > 0 || s.surveys != 10 || s.created > 0 {
				t.Fatalf("%d full lists, %d reads of pods and %d creations", s.lists, s.surveys, s.created)
			}

			if c.finishes {
				s.pod.Status.Phase = corev1.PodSucceeded
			}
			now = now.Add(pass())
			if pass(); s.created != 1 || now.Sub(start) != c.goesOn {
				t.Errorf("%d creations after %s", s.created, now.Sub(start))
			}
		})
	}
}
