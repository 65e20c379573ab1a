package shadow

import (
	"context"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/loop"
)

type oneMachine struct{ stored *machinev1.Machine }

func (c *oneMachine) Machine(context.Context, loop.Key) (*machinev1.Machine, error) {
	return c.stored, nil
}

func TestWhatSurvivesAnotherWritersChange(t *testing.T) {
	const running, failed = machinev1.PhaseRunning, machinev1.PhaseFailed
	for name, c := range map[string]struct {
		stage      launchrecord.Stage
		change     func(*machinev1.Machine)
		keepRecord bool
		wantPhase  string
	}{
		"a lost instance stays lost": {launchrecord.Lost, func(*machinev1.Machine) {}, true, failed},
		"a deletion keeps the record, and takes the stored status": {
			launchrecord.Lost, func(m *machinev1.Machine) { m.DeletionTimestamp = new(metav1.Now()) }, true, running,
		},
		"a launch that was ruled out may have been sent since": {
			launchrecord.Closed, func(*machinev1.Machine) {}, false, running,
		},
		"the original has chosen another instance": {
			launchrecord.Born, func(m *machinev1.Machine) { m.Spec.ProviderID = new("cloud:///other") }, false, running,
		},
		"a leading Muster has stored a record": {
			launchrecord.Born,
			func(m *machinev1.Machine) { m.Annotations = map[string]string{launchrecord.Annotation: "its own"} },
			false, running,
		},
		"another Machine has taken the name": {
			launchrecord.Born, func(m *machinev1.Machine) { m.UID = "other" }, false, running,
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid", ResourceVersion: "1"}}
			stored.Status.Phase = new(running)
			cache := &oneMachine{stored}
			o := newOverlay(cache)
			record := launchrecord.Record{
				Machine: launchrecord.Identity{Name: "a", UID: "uid"}, Stage: c.stage,
				Instance: launchrecord.OwnedInstance{ProviderID: "cloud:///own"},
			}.Encode()
			next := stored.DeepCopy()
			next.Annotations, next.Status.Phase = map[string]string{launchrecord.Annotation: record}, new(failed)
			written, err := o.write(t.Context(), stored, next)
			if err != nil {
				t.Fatal(err)
			}

			cache.stored = stored.DeepCopy()
			cache.stored.ResourceVersion, cache.stored.Labels = "2", map[string]string{"new": "label"}
			c.change(cache.stored)
			got, _ := o.view(cache.stored, nil)
			if kept := got.Annotations[launchrecord.Annotation] == record; kept != c.keepRecord ||
				mapi.Phase(got) != c.wantPhase || got.Labels["new"] == "" {
				t.Errorf("got %+v", got)
			}
			if cache.stored.Annotations[launchrecord.Annotation] == record {
				t.Error("the cache's Machine was changed")
			}
			if _, err := o.patch(t.Context(), written, written); !apierrors.IsConflict(err) {
				t.Errorf("a write over the old Machine gave %v, want a conflict", err)
			}
			if _, err := o.patch(t.Context(), got, got); err != nil {
				t.Errorf("a write over the current Machine gave %v", err)
			}
		})
	}
}
