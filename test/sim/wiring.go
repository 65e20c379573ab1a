package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/accounts"
	machinecontroller "github.com/muster/muster/internal/machine/controller"
	machinesetcontroller "github.com/muster/muster/internal/machineset/controller"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
)

// controllers are wired into every process, with the watches that package manager
// gives them. A wake that is missing there is missing here.
var controllers = []func(*process){wireMachines, wireMachineSets, wireHealthChecks, wireMirrors}

func wireMachines(p *process) {
	q := newQueue(p)
	providers := cloud.Providers{provider{p}}
	q.pass = machinecontroller.New(machinecontroller.Options{
		API: p, Providers: providers, Accounts: accounts.NewPool(providers, p), Scheduler: p,
		Wake: func(key types.NamespacedName) { q.add(key.Name, 0) }, Lifecycle: periods, PollInterval: pollInterval,
	}).Reconcile
	wake := func(machines []*machinev1.Machine) {
		for _, m := range machines {
			q.add(m.Name, 0)
		}
	}
	p.machines.watch(func(m *machinev1.Machine) {
		q.add(m.Name, 0)
		wake(p.machinesNear(providerIDOf(m), nodeNameOf(m), m.Status.Addresses))
	})
	p.nodes.watch(func(n *corev1.Node) { wake(p.machinesNear(n.Spec.ProviderID, n.Name, n.Status.Addresses)) })
}

func wireMachineSets(p *process) {
	const delay = 250 * time.Millisecond
	q := newQueue(p)
	policies := policyAPI{p, newCache(p, p.w.policies)}
	q.pass = (&machinesetcontroller.Reconciler{
		API: p, Policies: policies, Ledgers: p, Providers: cloud.Providers{provider{p}}, Health: healthLimits,
		Now: func() time.Time {
			if len(p.w.policies.History) > 0 {
				// Like health checks, policies measure against other machines' timestamps.
				return p.w.time()
			}
			return p.Now()
		},
	}).Reconcile
	policies.known.watch(func(policy *policy) { q.add(policy.Name, delay) })
	wakeSets := func(m *machinev1.Machine) {
		if owner := metav1.GetControllerOfNoCopy(m); owner != nil {
			q.add(owner.Name, delay)
			return
		}
		for _, set := range p.sets.Items {
			if selector, invalid := machinesetrules.Selector(set); invalid == nil &&
				selector.Matches(labels.Set(m.Labels)) {
				q.add(set.Name, delay)
			}
		}
	}
	type version struct {
		uid        types.UID
		generation int64
	}
	seen := map[version]bool{}
	p.sets.watch(func(set *machinev1.MachineSet) {
		if v := (version{set.UID, set.Generation}); !seen[v] {
			seen[v] = true
			q.add(set.Name, 0)
		}
		q.add(set.Name, delay)
	})
	p.machines.watch(wakeSets)
	p.nodes.watch(func(n *corev1.Node) {
		for _, m := range p.machinesNear(n.Spec.ProviderID, n.Name, n.Status.Addresses) {
			wakeSets(m)
		}
	})
}

func (p *process) machinesNear(providerID, node string, addresses []corev1.NodeAddress) []*machinev1.Machine {
	return p.machines.Select(func(m *machinev1.Machine) bool {
		return providerID != "" && strings.EqualFold(providerID, providerIDOf(m)) ||
			node != "" && node == nodeNameOf(m) ||
			slices.ContainsFunc(addresses, func(a corev1.NodeAddress) bool {
				return slices.Contains(m.Status.Addresses, a)
			})
	})
}

func providerIDOf(m *machinev1.Machine) string { return ptr.Deref(m.Spec.ProviderID, "") }

func nodeNameOf(m *machinev1.Machine) string {
	if m.Status.NodeRef == nil {
		return ""
	}
	return m.Status.NodeRef.Name
}

// A queue is a controller's work queue: wakes merge, passes over one object never
// overlap, and errors back off.
type queue struct {
	p     *process
	pass  func(context.Context, types.NamespacedName) (time.Duration, error)
	items map[string]*item
}

type item struct {
	// dirty says that a pass is owed.
	dirty, running bool
	failures       int
	// due is when a delayed wake comes, or zero.
	due time.Duration
}

func newQueue(p *process) *queue { return &queue{p: p, items: map[string]*item{}} }

func (q *queue) add(name string, delay time.Duration) {
	it := q.items[name]
	if it == nil {
		it = &item{}
		q.items[name] = it
	}
	switch due := q.p.w.now + delay; {
	case delay > 0 && (it.due == 0 || due < it.due):
		it.due = due
		q.p.after(delay, func() {
			if it.due == due {
				it.due = 0
				q.add(name, 0)
			}
		})
	case delay <= 0 && !it.dirty:
		it.dirty = true
		if !it.running {
			q.run(name, it)
		}
	}
}

func (q *queue) run(name string, it *item) {
	q.p.After(0, func(ctx context.Context) {
		it.dirty, it.running = false, true
		again, err := q.pass(ctx, types.NamespacedName{Namespace: namespace, Name: name})
		it.running = false
		if err == nil {
			it.failures = 0
		} else {
			again = min(100*time.Millisecond<<min(it.failures, 10), 30*time.Second)
			it.failures++
			q.p.w.blur(again)
		}
		if again > 0 {
			q.add(name, again)
		}
		if it.dirty {
			q.run(name, it)
		}
	})
}
