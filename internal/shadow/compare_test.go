package shadow

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
)

func TestOnlyAnInstanceThatMusterDidNotLaunchIsAdopted(t *testing.T) {
	instance := launchrecord.OwnedInstance{ID: "i-1"}
	for name, c := range map[string]struct {
		stored        launchrecord.Record
		adopted, want bool
	}{
		"no record":                     {adopted: true, want: true},
		"adopted before":                {launchrecord.Record{Stage: launchrecord.Born, Instance: instance}, true, false},
		"Muster's open launch":          {launchrecord.Record{Stage: launchrecord.Open}, false, false},
		"launched over an open record":  {launchrecord.Record{Stage: launchrecord.Open}, true, true},
		"launched over a closed record": {launchrecord.Record{Stage: launchrecord.Closed}, true, true},
	} {
		m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid"}}
		if c.stored.Stage != launchrecord.None {
			c.stored.Machine = launchrecord.Identity{Name: m.Name, UID: m.UID}
			m.Annotations = map[string]string{launchrecord.Annotation: c.stored.Encode()}
		}
		planned := launchrecord.Record{Stage: launchrecord.Born, Instance: instance, Adopted: c.adopted}
		got := comparison{stored: m, plan: machinerules.Plan{Machine: m}}.actions(planned)
		if adopts := len(got) == 1 && got[0].Verb == Adopt; adopts != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
