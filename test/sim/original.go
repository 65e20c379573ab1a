package sim

import (
	"cmp"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
)

// The original's Leases outlast the settle period, as 137 s outlast 2 minutes.
var originalResumesAfter = periods.SettlePeriod + 3*time.Second

const (
	// originalPace is the pause between the original's passes, and originalStep that between its requests.
	originalPace = time.Second
	originalStep = 100 * time.Millisecond
)

// original models the original's MachineSet, node link, drain and Machine controllers. It reads no launch record and no
// other annotation of Muster's. Its writes are somebody's, like a user's.
type original struct {
	*world
	// away is true from Muster's death to its return, and leading while the original acts.
	away, leading bool
	// term counts the times that it has led, so that nothing that it began outlives a stop.
	term int
	// busy names the Machines with a pass under way.
	busy map[string]bool
	// stopAt is the request after which it is stopped, and repliesLost how many launches will go unanswered.
	stopAt      op
	repliesLost int
	originalFaults
}

// installOriginal adds the original to a run, as a standby.
func (w *world) installOriginal() *original {
	if w.original == nil {
		w.original = &original{world: w, originalFaults: originalFaults{
			failed: map[types.UID]bool{}, misled: map[string]bool{}, orphaned: map[string]bool{},
		}}
		c := watchAlternation(w.original)
		c.name = safeAlternation
		w.checks = append(w.checks, c)
	}
	return w.original
}

// musterAway reports whether Muster is dead, and has yet to take over again.
func (w *world) musterAway() bool { return w.original != nil && w.original.away }

// goAway kills Muster for so long that the original resumes. The original leads for d at most.
func goAway(d time.Duration) action {
	return act(func(w *world) {
		o := w.installOriginal()
		if o.away {
			return
		}
		for _, p := range w.processes {
			p.kill()
		}
		o.away = true
		w.blur(originalResumesAfter + d)
		w.after(originalResumesAfter, func() { o.resume(d) })
	}, "Muster is killed and stays away, and the original leads for %s", d)
}

func stopOriginalAfter(request op) action {
	return act(func(w *world) { w.installOriginal().stopAt = request },
		"the original will be stopped just after %s", request.name)
}

var loseOriginalsReply = act(func(w *world) { w.installOriginal().repliesLost++ },
	"the reply to the original's next launch will be lost")

func (o *original) resume(d time.Duration) {
	o.logf("the original resumes")
	o.term++
	o.leading, o.busy = true, map[string]bool{}
	o.later(d, o.stop)
	o.reconcileAll()
}

// stop ends the original's term. As the election does, it lets a launch become readable before Muster leads.
func (o *original) stop() {
	o.logf("the original is stopped")
	o.leading = false
	wait := originalPace
	if slices.ContainsFunc(o.api.Machines.Items, machinerules.MayHideLaunch) {
		wait += periods.SettlePeriod
	}
	o.blur(wait)
	o.after(wait, func() {
		o.away = false
		o.startProcess()
	})
}

// later does something unless the original has been stopped by then.
func (o *original) later(d time.Duration, do func()) {
	term := o.term
	o.after(d, func() {
		if o.leading && o.term == term {
			do()
		}
	})
}

// sent follows each of the original's requests at which it can be stopped.
func (o *original) sent(request op) {
	if o.stopAt == request {
		o.stopAt = op{}
		o.stop()
	}
}

func (o *original) reconcileAll() {
	for _, set := range o.api.Sets.Items {
		o.reconcileSet(set)
	}
	for _, m := range o.api.Machines.Items {
		o.linkNode(m)
		o.drain(o.api.Machines.Find(m.Name))
		if !o.busy[m.Name] {
			o.busy[m.Name] = true
			o.proceed(m, o.reconcileMachine)
		}
	}
	o.later(originalPace, o.reconcileAll)
}

// An originalRequest is one step of a pass over a Machine. It returns the next step, or nil.
type originalRequest func(*machinev1.Machine) originalRequest

func (o *original) proceed(m *machinev1.Machine, next originalRequest) {
	o.later(originalStep, func() {
		if now := o.api.Machines.Find(m.Name); now != nil && now.UID == m.UID {
			if next = next(now); next != nil {
				o.proceed(m, next)
				return
			}
		}
		delete(o.busy, m.Name)
	})
}

// reconcileSet keeps the count, and knows nothing of a policy's surge.
func (o *original) reconcileSet(set *machinev1.MachineSet) {
	members := o.members(set)
	for range int(*set.Spec.Replicas) - len(members) {
		template := set.Spec.Template.DeepCopy()
		owner := metav1.NewControllerRef(set, machinev1.GroupVersion.WithKind("MachineSet"))
		must(errorOf(o.api.Machines.Create(&machinev1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: set.Name + "-", OwnerReferences: []metav1.OwnerReference{*owner},
			Labels: template.Labels, Annotations: template.Annotations,
		}})))
	}
	if o.jitter%2 == 1 {
		// The original breaks ties in no particular order.
		slices.Reverse(members)
	}
	slices.SortStableFunc(members, func(a, b *machinev1.Machine) int {
		return cmp.Compare(deletePriority(b), deletePriority(a))
	})
	for _, m := range members[:max(len(members)-int(*set.Spec.Replicas), 0)] {
		remove(o.api.Machines, m.Name)
	}
	editStatus(o.api.Sets, set.Name, func(set *machinev1.MachineSet) {
		set.Status.Replicas, set.Status.ObservedGeneration = int32(len(members)), set.Generation
	})
}

// deletePriority ranks Machines as the deletePolicy Random does.
func deletePriority(m *machinev1.Machine) int {
	switch {
	case m.Annotations[mapi.DeleteAnnotation] != "" || m.Status.ErrorMessage != nil:
		return 2
	case m.Status.NodeRef == nil:
		return 1
	}
	return 0
}

// linkNode goes by the providerID, or else by an address.
func (o *original) linkNode(m *machinev1.Machine) {
	nodes := o.api.Nodes.Select(func(n *corev1.Node) bool { return n.Spec.ProviderID == providerIDOf(m) })
	if len(nodes) == 0 {
		nodes = o.api.Nodes.Select(func(n *corev1.Node) bool {
			return slices.Contains(m.Status.Addresses, n.Status.Addresses[0])
		})
	}
	if len(nodes) == 0 || m.DeletionTimestamp != nil {
		return
	}
	editStatus(o.api.Machines, m.Name, func(m *machinev1.Machine) {
		m.Status.NodeRef = &corev1.ObjectReference{Kind: "Node", Name: nodes[0].Name, UID: nodes[0].UID}
	})
	edit(o.api.Nodes, nodes[0].Name, func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, mapi.MachineAnnotation, namespace+"/"+m.Name)
		for key, value := range m.Spec.Labels {
			metav1.SetMetaDataLabel(&n.ObjectMeta, key, value)
		}
	})
}

// drain believes any Drained=True, and drains only a linked Node.
func (o *original) drain(m *machinev1.Machine) {
	if phaseOf(m) != machinev1.PhaseDeleting || isDrained(m) {
		return
	}
	if m.Status.NodeRef != nil && len(m.Spec.LifecycleHooks.PreDrain) > 0 {
		return
	}
	if node := o.api.Nodes.Find(nodeNameOf(m)); node != nil {
		edit(o.api.Nodes, node.Name, func(n *corev1.Node) { n.Spec.Unschedulable = true })
		if pod := o.api.Pods.Find(node.Name); pod != nil && (o.api.Evict(pod) != nil || nodeReady(node)) {
			return
		}
	}
	o.setCondition(m, machinev1.MachineDrained, corev1.ConditionTrue)
}

func isDrained(m *machinev1.Machine) bool {
	return conditionOf(m, machinev1.MachineDrained).Status == corev1.ConditionTrue
}

func (o *original) setCondition(m *machinev1.Machine, t machinev1.ConditionType, status corev1.ConditionStatus) {
	if conditionOf(m, t).Status == status {
		return
	}
	editStatus(o.api.Machines, m.Name, func(m *machinev1.Machine) {
		isOld := func(c machinev1.Condition) bool { return c.Type == t }
		m.Status.Conditions = append(slices.DeleteFunc(m.Status.Conditions, isOld),
			machinev1.Condition{Type: t, Status: status, LastTransitionTime: metav1.Unix(o.time().Unix(), 0)})
	})
}
