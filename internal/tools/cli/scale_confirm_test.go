package cli

import (
	"io"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
)

func TestScaleGuards(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("master", 3, func(set *machinev1.MachineSet) { set.Spec.Template.Labels[mapi.RoleLabel] = "master" })
		s.run("scale master --replicas 0", "scale master --replicas 4", "scale master --replicas 3 --yes")

		s.set("web", 1)
		s.must(s.Create(s.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: "node-a", Labels: map[string]string{mapi.ControlPlaneLabels[0]: ""},
		}}))
		s.then("only the Node shows that web is part of the control plane", 0, func() {
			s.machine("a", "running", readyCondition)
		})
		s.run("scale web --replicas 0", "scale web --replicas 100000", "scale web --replicas 1000")
	})
}

func TestScaleWaitsForWhatTheSetOwns(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.set("web", 100000)
		s.machine("relabelled", "running", readyCondition, func(m *machinev1.Machine) {
			m.Labels["set"], m.OwnerReferences = "other", []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}}
		})
		s.machine("stranger", "running", readyCondition, func(m *machinev1.Machine) { m.Labels["set"] = "other" })
		_, done := s.start("scale web --replicas 1 --wait")
		s.then("the set counts", time.Second, func() { s.count(set, 1) })
		<-done
	})
}

func TestOnlyYesIsConsent(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, "YES\n": true, "\n": false, "no\n": false,
		"yesterday\n": false, "": false} {
		cmd := &cobra.Command{}
		cmd.SetContext(t.Context())
		cmd.SetIn(strings.NewReader(answer))
		cmd.SetErr(io.Discard)
		if err := ask(cmd, "Careful"); (err == nil) != want {
			t.Errorf("%q gives %v", answer, err)
		}
	}
}
