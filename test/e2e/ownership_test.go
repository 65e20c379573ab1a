package e2e

import (
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// exported returns what applying a saved manifest under that name would create.
func exported(m *machinev1.Machine, name string) *machinev1.Machine {
	m = m.DeepCopy()
	return &machinev1.Machine{Spec: m.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: m.Namespace, Name: name, Labels: m.Labels, Annotations: m.Annotations, Finalizers: m.Finalizers,
	}}
}

func TestOriginalsInstanceIsAdoptedUnchanged(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		byName, byID := w.Machine(cloud, "a"), w.Machine(cloud, "b")
		byName.Finalizers = []string{machinev1.MachineFinalizer}
		w.LaunchAsOriginal(cloud, byName.Name)
		byID.Spec.ProviderID = new(w.LaunchAsOriginal(cloud, byID.Name).ProviderID)
		if cloud == cloudsim.AWS {
			for _, m := range []*machinev1.Machine{byName, byID} {
				editAWS(w, &m.Spec, func(s *machinev1.AWSMachineProviderConfig) { s.Tags = nil })
			}
		}
		w.StartMuster("--absence-hold=2s")
		w.running(byName, byID)
		w.awaitReads()
		if n := slices.IndexFunc(w.Calls(), func(c cloudsim.Call) bool { return c.Mutating }); n >= 0 {
			w.t.Errorf("adoption called %s", w.Calls()[n].Action)
		}

		w.deleteAndAwait(byName, byID)
		w.requireLaunches(2)
		w.requireNothingLeft()
	})
}

func TestOriginalsLaunchInFlightIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	m := w.Machine(cloudsim.AWS, "a")
	m.Finalizers = []string{machinev1.MachineFinalizer}
	w.Create(m)
	w.awaitReason(m, conditions.LaunchUnsettled)
	w.awaitReads()
	w.LaunchAsOriginal(cloudsim.AWS, m.Name)
	w.awaitReason(m, conditions.NodeReady)
	w.requireLaunches(1)
}

func TestCopiedManifestNeverTouchesTheInstanceItNames(t *testing.T) {
	// The controller settles which of two Machines an instance belongs to. The conformance suite has
	// each cloud's marks of ownership.
	onOneCloud(t, cloudsim.AWS, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster()
		m := w.Machine(cloud, "a")
		w.running(m)

		whole, withoutID := exported(m, w.Name("b")), exported(m, w.Name("c"))
		withoutID.Spec.ProviderID = nil
		w.Create(whole)
		w.running(withoutID)
		w.awaitReason(whole, conditions.InstanceContested, m.Name)
		w.deleteAndAwait(whole)

		w.requireLaunches(2)
		w.requireRuns(m)
		if w.cordoned(m) {
			w.t.Error("the copy drained the Node")
		}
	})
}

func TestRestoredMachineTakesItsInstanceBack(t *testing.T) {
	onOneCloud(t, cloudsim.AWS, func(w world, cloud cloudsim.Cloud) {
		muster := w.StartMuster("--absence-hold=2s")
		m := w.Machine(cloud, "a")
		w.running(m)
		restored := exported(m, m.Name)

		muster.Stop()
		w.Update(m, func() { m.Finalizers = nil })
		w.deleteAndAwait(m)
		muster.Start()
		w.running(restored)

		w.deleteAndAwait(restored)
		w.requireLaunches(1)
		w.requireNothingLeft()
	})
}
