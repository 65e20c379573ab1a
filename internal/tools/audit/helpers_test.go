package audit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/yamlfile"
)

var (
	dumped       = time.Date(2021, 3, 4, 12, 0, 0, 0, time.UTC)
	allProviders = providers.All(func(string) string { return "" })
	defaults     = Options{StuckAfter: DefaultStuckAfter, Providers: allProviders}
)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(dumped.Add(-d)) }

// A fleet starts as a healthy cluster that the original runs: the set "s", and the
// Machines m0 to m3 on the instances i-0 to i-3 as the Nodes n0 to n3.
type fleet struct {
	machines []*machinev1.Machine
	sets     []*machinev1.MachineSet
	nodes    []*corev1.Node
}

func newFleet() *fleet {
	f := &fleet{sets: []*machinev1.MachineSet{newSet("s")}}
	for n := range 4 {
		m := &machinev1.Machine{
			TypeMeta: metav1.TypeMeta{APIVersion: machinev1.GroupVersion.String(), Kind: "Machine"},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "ns", Name: fmt.Sprint("m", n), CreationTimestamp: ago(24 * time.Hour),
				Labels: f.sets[0].DeepCopy().Spec.Template.Labels, Finalizers: []string{machinev1.MachineFinalizer},
			},
			Spec: *f.sets[0].Spec.Template.Spec.DeepCopy(),
			Status: machinev1.MachineStatus{Phase: new("Running"),
				NodeRef: &corev1.ObjectReference{Name: fmt.Sprint("n", n)}},
		}
		m.Spec.ProviderID = new(fmt.Sprint("aws:///us-east-1a/i-", n))
		setState(m, "running", "running")
		node := &corev1.Node{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{
				Name: m.Status.NodeRef.Name, CreationTimestamp: ago(23 * time.Hour),
				Annotations: map[string]string{mapi.MachineAnnotation: nameOf(m)},
			},
			Spec: corev1.NodeSpec{ProviderID: *m.Spec.ProviderID},
		}
		setReady(node, corev1.ConditionTrue, time.Hour)
		f.machines, f.nodes = append(f.machines, m), append(f.nodes, node)
	}
	return f
}

func newSet(name string) *machinev1.MachineSet {
	s := &machinev1.MachineSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: machinev1.GroupVersion.String(), Kind: "MachineSet"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, CreationTimestamp: ago(24 * time.Hour)},
	}
	s.Spec.Selector.MatchLabels = map[string]string{mapi.SetLabel: name}
	s.Spec.Template.Labels = map[string]string{mapi.SetLabel: name, machinev1.MachineClusterIDLabel: "c"}
	s.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(
		`{"kind": "AWSMachineProviderConfig", "placement": {"region": "us-east-1"}, "credentialsSecret": {"name": "keys"}}`,
	)}
	return s
}

func setState(m *machinev1.Machine, annotated, reported string) {
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, mapi.StateAnnotation, annotated)
	m.Status.ProviderStatus = &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"instanceState": %q}`, reported)}
}

func setReady(n *corev1.Node, status corev1.ConditionStatus, lasting time.Duration) {
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status,
		LastTransitionTime: ago(lasting), LastHeartbeatTime: ago(0)}}
}

// arriving adds the Machine "new", which has no instance and no Node.
func (f *fleet) arriving(phase string, age time.Duration) *machinev1.Machine {
	m := f.machines[0].DeepCopy()
	m.Name, m.CreationTimestamp, m.Annotations, m.Spec.ProviderID = "new", ago(age), nil, nil
	m.Status = machinev1.MachineStatus{Phase: &phase}
	f.machines = append(f.machines, m)
	return m
}

// stray adds the Node "stray", which has no Machine.
func (f *fleet) stray() *corev1.Node {
	n := f.nodes[0].DeepCopy()
	n.Name, n.Annotations, n.Spec.ProviderID = "stray", nil, "aws:///us-east-1a/i-stray"
	f.nodes = append(f.nodes, n)
	return n
}

func (f *fleet) objects() (all []client.Object) {
	for _, m := range f.machines {
		all = append(all, m)
	}
	for _, s := range f.sets {
		all = append(all, s)
	}
	for _, n := range f.nodes {
		all = append(all, n)
	}
	return all
}

func (f *fleet) auditDump(t *testing.T, o Options) Report {
	t.Helper()
	dump, err := json.Marshal(f.objects())
	if err != nil {
		t.Fatal(err)
	}
	s, err := FromFiles(yamlfile.Read([]string{yamlfile.Stdin}, strings.NewReader(string(dump))))
	if err != nil {
		t.Fatal(err)
	}
	o.Providers = allProviders
	return Run(s, o)
}

// requireFindings takes findings as "Check name", and a part of one note.
func requireFindings(t *testing.T, r Report, want []string, note string) {
	t.Helper()
	var got []string
	for _, f := range r.Findings {
		got = append(got, string(f.Check)+" "+f.Name)
		if f.Message == "" || f.Advice == "" || !f.Severity.NeedsAttention() {
			t.Errorf("incomplete finding: %+v", f)
		}
	}
	noted := note == "" || slices.ContainsFunc(r.NotChecked, func(text string) bool {
		return strings.Contains(text, note)
	})
	if !cmp.Equal(want, got, cmpopts.EquateEmpty()) || !noted {
		t.Errorf("want %q and the note %q, got:\n%s", want, note, r.Text())
	}
}
