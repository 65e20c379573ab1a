package autoscaler

import (
	"fmt"
	"slices"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

var dedicated = corev1.Taint{Key: "example.com/dedicated", Value: "app", Effect: corev1.TaintEffectNoSchedule}

func TestScaleFromZeroChoosesBySizeLabelsAndTaints(t *testing.T) {
	t.Parallel()
	for _, p := range []provider{openShift, upstream} {
		t.Run(p.name, func(t *testing.T) {
			const pods = 3
			w := newWorld(t, cloudsim.AWS)
			nodes := record[*corev1.Node](w, &corev1.NodeList{})
			fitting := w.scalableSet("fitting", w.offer.first, 0)
			fitting.Spec.Template.Spec.Taints = []corev1.Taint{dedicated}
			// The autoscaler prefers each of these sets, but each is unfit in one way.
			small := w.scalableSet("small", "m6i.large", 0)
			foreign := w.scalableSet("foreign", w.offer.first, 0)
			foreign.Spec.Template.Spec.Labels[poolLabel] = "foreign"
			reserved := w.scalableSet("reserved", w.offer.first, 0)
			reserved.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "example.com/reserved", Effect: dedicated.Effect}}
			corrected := w.scalableSet("corrected", w.offer.first, 0)
			corrected.Annotations[mapi.UpstreamMemoryAnnotation] = "4Gi"

			sets := []*machinev1.MachineSet{small, foreign, reserved, corrected, fitting}
			for _, set := range sets {
				if p == upstream {
					// This provider ignores most of a template's Node labels.
					set.Annotations[mapi.NodeLabelsAnnotation] = poolLabel + "=" + set.Spec.Template.Spec.Labels[poolLabel]
				}
				w.Create(set)
			}
			w.startAutoscaler(p, sets)

			app := w.workload("app", pods)
			app.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: dedicated.Key, Value: dedicated.Value}}
			w.Create(app)
			w.awaitPods(app)
			for _, set := range sets[:len(sets)-1] {
				w.requireMade(set, 0)
			}
			w.requireReadyFollowsNodeMetadata(nodes, pods)
		})
	}
}

// The sandbox's Nodes have no GPUs, so this story ends when the autoscaler has chosen a set.
func TestUpstreamProviderFindsGPUsAfterAChangeOfType(t *testing.T) {
	w := newWorld(t, cloudsim.AWS)
	former, present := w.scalableSet("former", "g5.xlarge", 0), w.scalableSet("present", w.offer.first, 0)
	w.Create(former, present)
	w.startAutoscaler(upstream, []*machinev1.MachineSet{former, present})
	w.Update(former, func() { w.setType(former, w.offer.first) })
	w.Await(former, "to lose its GPU", func() bool { return former.Annotations[mapi.GPUAnnotation] == "0" })
	w.Update(present, func() { w.setType(present, "g5.xlarge") })

	app := w.workload("app", 1)
	app.Spec.Template.Spec.NodeSelector = nil
	app.Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{
		"nvidia.com/gpu": resource.MustParse("1"),
	}
	w.Create(app)
	w.Await(present, "to be scaled up", func() bool { return *present.Spec.Replicas > 0 })
	w.requireMade(former, 0)
}

// requireReadyFollowsNodeMetadata waits for that many Ready Machines, and requires that each one's Node had
// its label and taint first. The sandbox has one etcd, so resource versions order the writes to both kinds.
func (w *world) requireReadyFollowsNodeMetadata(nodes *history[*corev1.Node], count int) {
	w.t.Helper()
	var ready map[string]version[*machinev1.Machine]
	var complete map[string]version[*corev1.Node]
	w.Eventually("Ready Machines and their Nodes", func() error {
		ready = w.machines.first(func(m *machinev1.Machine) bool {
			return slices.ContainsFunc(m.Status.Conditions, func(c machinev1.Condition) bool {
				return c.Type == conditions.Ready && c.Status == corev1.ConditionTrue
			})
		})
		complete = nodes.first(func(n *corev1.Node) bool {
			return n.Labels[poolLabel] == "app" && slices.Contains(n.Spec.Taints, dedicated)
		})
		if len(ready) < count {
			return fmt.Errorf("%d Machines have been Ready", len(ready))
		}
		for name, m := range ready {
			if _, found := complete[m.object.Status.NodeRef.Name]; !found {
				return fmt.Errorf("the Node of %s lacks its label or taint", name)
			}
		}
		return nil
	})
	for name, m := range ready {
		node := complete[m.object.Status.NodeRef.Name].object
		order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, m.object.ResourceVersion)
		w.must(err)
		if order > 0 {
			w.t.Errorf("%s was Ready before its Node had its label and taint", name)
		}
	}
}
