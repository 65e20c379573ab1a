package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/machineset/template"
)

// This file plays OpenShift's machine-config operator, and an administrator who cordons Nodes.

var openShift = cloud.Platform{InfrastructureName: "openshift"}

const updateState = "machineconfiguration.openshift.io/state"

var newBootImage = act(func(w *world) {
	editTemplate(specEdit{change: func(s *providerSpec) { s.Image = strconv.Itoa(w.tick()) }}).do(w)
}, "the machine-config operator writes a new boot image")

func replaceOnNewImage(on bool) action {
	return act(func(w *world) { editRollout(w, func(r *v1alpha1.Rollout) { r.ReplaceOnNewImage = on }) },
		"a user sets replaceOnNewImage to %t", on)
}

func updateNode(name string, d time.Duration) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		w.maintain(m, d, func(n *corev1.Node, begins bool) {
			metav1.SetMetaDataAnnotation(
				&n.ObjectMeta,
				updateState,
				map[bool]string{true: "Working", false: "Done"}[begins],
			)
		})
	}, "the machine-config operator updates the Node of %s for %s", d)
}

func cordonNode(name string, d time.Duration) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		w.maintain(m, d, func(n *corev1.Node, begins bool) {
			// Nobody uncordons a Node that Muster drains.
			n.Spec.Unschedulable = begins || !counts(w.api.Machines.Find(m.Name))
		})
	}, "a user cordons the Node of %s for %s", d)
}

func (w *world) maintain(m *machinev1.Machine, d time.Duration, change func(n *corev1.Node, begins bool)) {
	node := nodeNameOf(m)
	edit(w.api.Nodes, node, func(n *corev1.Node) { change(n, true) })
	w.disturb(d)
	w.after(d, func() { edit(w.api.Nodes, node, func(n *corev1.Node) { change(n, false) }) })
}

func (w *world) underMaintenance(m *machinev1.Machine) bool {
	n := w.api.Nodes.Find(nodeNameOf(m))
	return n != nil && (n.Spec.Unschedulable || n.Annotations[updateState] == "Working")
}

func (g governed) keepsOlderImages() bool {
	rollout := g.policy.Spec.Rollout
	return g.platform.OpenShift() && rollout != nil && !rollout.ReplaceOnNewImage
}

func (g governed) hasOlderImage(m *machinev1.Machine) bool {
	return decodeSpec(m.Spec.ProviderSpec.Value.Raw).Image != templateOf(g.set).Image
}

// differsOnlyInImage reports whether nothing but its image gives a rollout cause to replace a Machine.
func (g governed) differsOnlyInImage(m *machinev1.Machine) bool {
	has, want := decodeSpec(m.Spec.ProviderSpec.Value.Raw), templateOf(g.set)
	has.Image = want.Image
	sameRest := template.ReadAnnotation[template.Origin](m, template.Annotation).Rest ==
		template.New(template.Input{Spec: g.set.Spec.Template}).Origin().Rest
	return g.hasOlderImage(m) && has == want && sameRest &&
		m.Annotations[machinesetrules.RestartAnnotation] == g.policy.Spec.Rollout.Restart
}

// generateOpenShift returns a seed's script for a set with a policy, amid new boot images and Nodes under maintenance.
func generateOpenShift(seed uint64) script {
	s := generatePolicy(seed)
	s.platform = openShift
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 16))}
	for range 3 + d.IntN(6) {
		name, lasts := setName+"-"+strconv.Itoa(1+d.IntN(9)), d.upTo(30*time.Second)
		s.steps = append(s.steps, at(fleetReady+d.upTo(30*time.Second), oneOf(d, newBootImage, newBootImage,
			replaceOnNewImage(d.IntN(2) == 0), restartRollout, updateNode(name, lasts), cordonNode(name, lasts))))
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s
}
