package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

const convertibleSpec = `{"kind": "AWSMachineProviderConfig", "ami": {"id": "ami-1"}, "instanceType": "m6i.large", "subnet": {"id": "subnet-1"},
	"securityGroups": [{"id": "sg-1"}], "userDataSecret": {"name": "u"}, "credentialsSecret": {"name": "aws-cloud-credentials"},
	"metadataServiceOptions": {"authentication": "Required"}}`

var synchronized = conditions.True(conditions.Synchronized, conditions.ResourceSynchronized, "")

// mirroredSet creates a set whose twin is in step.
func (s *stage) mirroredSet() *machinev1.MachineSet {
	for _, kind := range []string{"cluster.x-k8s.io/v1beta2 Cluster",
		"infrastructure.cluster.x-k8s.io/v1beta2 AWSCluster"} {
		o := &unstructured.Unstructured{}
		apiVersion, kind, _ := strings.Cut(kind, " ")
		s.must(
			o.UnmarshalJSON(
				fmt.Appendf(
					nil,
					`{"apiVersion": %q, "kind": %q, "metadata": {"namespace": "openshift-cluster-api", "name": "prod"}}`,
					apiVersion,
					kind,
				),
			),
		)
		s.must(s.Create(s.t.Context(), o))
	}
	return s.set("web", 2, func(set *machinev1.MachineSet) {
		set.Labels[machinev1.MachineClusterIDLabel] = "prod"
		set.Spec.AuthoritativeAPI, set.Status.AuthoritativeAPI = authority.MachineAPI, authority.MachineAPI
		set.Spec.Template.Spec = machinev1.MachineSpec{AuthoritativeAPI: authority.MachineAPI,
			ProviderSpec: machinev1.ProviderSpec{Value: &runtime.RawExtension{Raw: []byte(convertibleSpec)}}}
		set.Status.Conditions = []machinev1.Condition{synchronized}
	})
}

func (s *stage) member(set *machinev1.MachineSet, name string, edits ...func(*machinev1.Machine)) *machinev1.Machine {
	return s.machine(name, "running", synchronized, append([]func(*machinev1.Machine){func(m *machinev1.Machine) {
		m.Labels[machinev1.MachineClusterIDLabel] = "prod"
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set,
			machinev1.GroupVersion.WithKind("MachineSet"))}
		m.Spec.ProviderSpec = *set.Spec.Template.Spec.ProviderSpec.DeepCopy()
		m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI = authority.MachineAPI, authority.MachineAPI
	}}, edits...)...)
}

// changeMachine stands for the controller.
func (s *stage) changeMachine(m *machinev1.Machine, edit func()) {
	s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(m), m))
	edit()
	s.must(s.Update(s.t.Context(), m))
}

// requests notes in the transcript what has been asked for.
func (s *stage) requests(set *machinev1.MachineSet, machines ...*machinev1.Machine) {
	s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(set), set))
	s.print("# asked for: set %s, template %s", set.Spec.AuthoritativeAPI, set.Spec.Template.Spec.AuthoritativeAPI)
	for _, m := range machines {
		s.must(s.Get(s.t.Context(), client.ObjectKeyFromObject(m), m))
		s.print(", %s %s", m.Name, m.Spec.AuthoritativeAPI)
	}
	s.print("\n")
}

func TestMigrateASetAndBack(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.mirroredSet()
		a, b := s.member(set, "a"), s.member(set, "b")
		arrive := func(m *machinev1.Machine) {
			s.then(m.Name+" arrives", 2*time.Second, func() {
				s.changeMachine(m, func() { m.Status.AuthoritativeAPI = m.Spec.AuthoritativeAPI })
			})
		}
		setArrives := func() {
			s.then("the set arrives", 2*time.Second, func() {
				s.changeSet(set, func() { set.Status.AuthoritativeAPI = set.Spec.AuthoritativeAPI })
			})
		}
		s.run("migrate machineset web --to cluster-api --with-machines --dry-run")
		s.requests(set, a, b)

		_, done := s.start("migrate machineset web --to cluster-api --with-machines")
		s.requests(set, a, b)
		var late *machinev1.Machine
		s.then("one more was being made, and b's twin is slow", 2*time.Second, func() {
			late = s.member(set, "late", func(m *machinev1.Machine) {
				m.Status.Phase = new(machinev1.PhaseProvisioning)
			})
			s.changeMachine(b, func() {
				conditions.Set(&b.Status.Conditions, conditions.NotYet(conditions.HandedOver, conditions.TwinNotPaused,
					"its twin has not paused"), time.Now())
			})
		})
		arrive(a)
		arrive(b)
		s.requests(set, late)
		s.then("it gets its instance", 2*time.Second, func() {
			s.changeMachine(late, func() { late.Status.Phase = new(machinev1.PhaseProvisioned) })
		})
		arrive(late)
		s.requests(set, a, b, late)
		setArrives()
		<-done
		s.run("migrate machineset/web --to ClusterAPI --with-machines")

		s.must(s.Delete(s.t.Context(), b))
		_, done = s.start("migrate set web --to machine-api --with-machines")
		s.requests(set, a, late)
		setArrives()
		s.requests(set, a, late)
		arrive(a)
		arrive(late)
		<-done
		s.run("migrate set web --to cluster-api")
		s.requests(set, a, late)
	})
}

func TestMigrateThatIsBlocked(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.mirroredSet()
		good := s.member(set, "good")
		s.member(set, "new", func(m *machinev1.Machine) { m.Status.Phase = new(machinev1.PhaseProvisioning) })
		s.member(set, "unmirrored", func(m *machinev1.Machine) { m.Status.Conditions = nil })
		s.member(set, "odd", func(m *machinev1.Machine) {
			m.Spec.ProviderSpec.Value.Raw = []byte(strings.ReplaceAll(convertibleSpec, `"id": "s`, `"arn": "s`))
			m.Status.Conditions = []machinev1.Condition{conditions.False(conditions.Synchronized,
				conditions.FailedToConvertMAPIMachineToCAPI, "cut short")}
		})
		s.member(set, "homeless", func(m *machinev1.Machine) {
			m.Labels[machinev1.MachineClusterIDLabel], m.Status.Conditions = "other", nil
		})
		s.member(set, "contested", func(m *machinev1.Machine) {
			m.Status.Conditions = []machinev1.Condition{conditions.False(conditions.Synchronized,
				conditions.TwinConflict, "another has its name")}
		})
		s.machine("stock", "running", readyCondition)
		s.run("migrate machineset web --to cluster-api --with-machines",
			"migrate machine stock --to cluster-api --dry-run")
		s.requests(set, good)

		s.run("migrate machine good --to cluster-api --wait --timeout 1m")
		_, done := s.start("migrate machine good --to cluster-api --wait")
		s.then("the controller finds a blocker", 2*time.Second, func() {
			s.changeMachine(good, func() {
				conditions.Set(&good.Status.Conditions, conditions.False(conditions.HandedOver,
					conditions.HandOverBlocked, "the Machine has failed"), time.Now())
			})
		})
		<-done
		s.run("migrate machine good --to machine-api --wait")

		s.changeSet(set, func() { set.Status.Conditions = nil })
		s.member(set, "stranded", func(m *machinev1.Machine) {
			m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI, m.Status.Phase = authority.ClusterAPI, authority.ClusterAPI, nil
			m.Status.Conditions = []machinev1.Condition{conditions.False(conditions.Synchronized,
				conditions.ClusterAPINotInstalled, "not installed")}
		})
		s.breakWith(func(_ string, o runtime.Object) error {
			if u, ok := o.(*unstructured.Unstructured); ok {
				return &meta.NoKindMatchError{GroupKind: u.GroupVersionKind().GroupKind()}
			}
			return nil
		})
		s.run(
			"migrate machineset web --to cluster-api --dry-run",
			"migrate machine stranded --to machine-api --dry-run",
			"migrate web --to cluster-api",
			"migrate machine good",
			"migrate machine good --to mars",
			"migrate machine god --to cluster-api",
			"migrate machine good --to cluster-api --with-machines",
			"migrate machine good --to cluster-api --timeout 1m",
		)
	})
}
