package webhook

import (
	"encoding/json"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
)

func TestOnlyARestoredMachineLosesItsSet(t *testing.T) {
	withInstance := func(m *machinev1.Machine) {
		m.Spec.ProviderID, m.Status.Phase = new("id"), new(machinev1.PhaseRunning)
	}
	for name, c := range map[string]struct {
		edit  func(*machinev1.Machine)
		owned bool
	}{
		"made by its set":  {func(*machinev1.Machine) {}, true},
		"with an instance": {withInstance, false},
		"with a launch": {func(m *machinev1.Machine) {
			record := launchrecord.Record{Machine: launchrecord.Identity{Name: m.Name, UID: m.UID},
				Stage: launchrecord.Open, Number: 1}
			m.Annotations = map[string]string{launchrecord.Annotation: record.Encode()}
		}, false},
		"a mirror": {func(m *machinev1.Machine) {
			withInstance(m)
			m.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		}, true},
	} {
		m := &machinev1.Machine{TypeMeta: metav1.TypeMeta{APIVersion: machinev1.GroupVersion.String(), Kind: "Machine"},
			ObjectMeta: metav1.ObjectMeta{
				Name: "a", UID: "former",
				OwnerReferences: []metav1.OwnerReference{{Kind: "MachineSet", Name: "workers", Controller: new(true)}},
			}}
		c.edit(m)
		raw, err := json.Marshal(m)
		if got := string(prepareNewMachine(raw, nil)); err != nil || strings.Contains(got, "workers") != c.owned {
			t.Errorf("%s: it becomes %s (%v)", name, got, err)
		}
	}
}
