package cli

import (
	"io"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/election"
)

// heldLease creates a Lease that was renewed just now.
func (s *stage) heldLease(name, holder string) {
	lease := &coordinationv1.Lease{ObjectMeta: s.meta(name), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NowMicro()),
	}}
	s.must(s.Create(s.t.Context(), lease))
}

// leavingMachine creates a Machine named leaving, which is being deleted.
func (s *stage) leavingMachine(edits ...func(*machinev1.Machine)) {
	m := s.machine("leaving", "running", readyCondition, append(edits, func(m *machinev1.Machine) {
		m.Finalizers = []string{machinev1.MachineFinalizer}
	})...)
	s.must(s.Delete(s.t.Context(), m))
}

// showAnnotation notes which Machines have an annotation.
func (s *stage) showAnnotation(key string) {
	var list machinev1.MachineList
	s.must(s.List(s.t.Context(), &list))
	values := map[string]string{}
	for _, m := range list.Items {
		if value, found := m.Annotations[key]; found {
			values[m.Name] = value
		}
	}
	s.print("# %s: %q\n", key, values)
}

func (s *stage) protectedPod(node string) {
	s.must(s.Create(s.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ml", Name: "train", Annotations: map[string]string{mapi.DoNotDisruptAnnotation: "epoch 3"},
		},
		Spec: corev1.PodSpec{NodeName: node},
	}))
}

// forbidAllBut forbids the commands to read anything that allowed does not accept.
func (s *stage) forbidAllBut(allowed func(runtime.Object) bool) {
	s.breakWith(func(_ string, o runtime.Object) error {
		if allowed(o) {
			return nil
		}
		return apierrors.NewForbidden(schema.GroupResource{Resource: "it"}, "", io.EOF)
	})
}

func ofClusterAPI(m *machinev1.Machine) {
	m.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
}

func TestProtect(t *testing.T) {
	onStage(t, func(s *stage) {
		s.heldLease(election.OwnLease, "muster")
		s.machine("a", "running", readyCondition)
		s.machine("b", "running", readyCondition, annotated(mapi.DeleteAnnotation, "yes"))
		s.machine("handed-over", "running", readyCondition, ofClusterAPI)
		s.leavingMachine()
		s.run("protect", "protect a --for 0s", "protect a --for -1h", "protect a --for 1.5h", "protect a --for 5ms",
			"protect a --for 999999d", "protect leaving handed-over")
		s.showAnnotation(mapi.DoNotDisruptAnnotation)
		s.run("protect a --for 1d2h --reason training", "protect node-a machine/b")
		s.showAnnotation(mapi.DoNotDisruptAnnotation)
		s.run("protect a", "unprotect a b", "unprotect a")
		s.showAnnotation(mapi.DoNotDisruptAnnotation)
		s.then("the original leads", 0, func() { s.heldLease("cluster-api-provider-machineset-leader", "original") })
		s.run("protect a")
	})
}

func TestProtectRefusesAReasonThatReadsAsAnEnd(t *testing.T) {
	useKubeconfig(t, "http://127.0.0.1:1")
	for _, end := range []time.Time{time.Now().Add(-time.Hour), time.Now().Add(time.Hour)} {
		cmd := newProtect()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs([]string{"a", "--reason", mapi.ProtectionValue("the release", end)})
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), "--for") {
			t.Errorf("an end at %s gives %v", end, err)
		}
	}
}

func TestUnprotectSaysWhatElseProtects(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.set("web", 1, func(set *machinev1.MachineSet) {
			set.Spec.Template.Annotations = map[string]string{mapi.DoNotDisruptAnnotation: "stateful"}
		})
		s.machine("a", "running", readyCondition, annotated(mapi.DoNotDisruptAnnotation, "true"),
			annotated(mapi.KarpenterDoNotDisruptAnnotation, "true"),
			annotated("cluster.x-k8s.io/skip-remediation", ""),
			func(m *machinev1.Machine) { m.OwnerReferences = []metav1.OwnerReference{mapi.ControllerRef(set)} })
		s.machine("b", "running", readyCondition, annotated("cluster.x-k8s.io/paused", ""))
		node := &corev1.Node{}
		s.must(s.Get(s.t.Context(), client.ObjectKey{Name: "node-b"}, node))
		node.Annotations = map[string]string{mapi.DoNotDisruptAnnotation: "debugging"}
		s.must(s.Update(s.t.Context(), node))
		s.protectedPod("node-b")
		s.run("unprotect a b")

		s.then("the user may read only Machines", 0, func() {
			s.forbidAllBut(func(o runtime.Object) bool { _, ok := o.(*machinev1.Machine); return ok })
		})
		s.run("unprotect a")
	})
}
