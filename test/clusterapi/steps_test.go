//go:build clusterapi

package clusterapi

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func (w *world) twin(m *machinev1.Machine) *clusterv1.Machine {
	return &clusterv1.Machine{ObjectMeta: w.twinMeta(m.Name)}
}

func (w *world) awsMachine(m *machinev1.Machine) *unstructured.Unstructured {
	return infraObject("AWSMachine", w.twinNamespace, m.Name)
}

func (w *world) twinSet(set *machinev1.MachineSet) *clusterv1.MachineSet {
	return &clusterv1.MachineSet{ObjectMeta: w.twinMeta(set.Name)}
}

// machine returns an AWS Machine that the given API is to run. It is not yet created.
func (w *world) machine(short string, api machinev1.MachineAuthority) *machinev1.Machine {
	m := w.Machine(cloudsim.AWS, short)
	m.Spec.AuthoritativeAPI = api
	return m
}

// running creates Machines, and waits until they are Running and mirrored.
func (w *world) running(machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		w.Create(m)
	}
	for _, m := range machines {
		w.AwaitPhase(m, machinev1.PhaseRunning)
		w.awaitAuthority(m.Spec.AuthoritativeAPI, m)
	}
}

// awaitFleet waits for exactly count Machines, Running and mirrored under one API.
func (w *world) awaitFleet(count int, api machinev1.MachineAuthority) []machinev1.Machine {
	w.t.Helper()
	machines := w.AwaitRunning(count)
	for n := range machines {
		w.awaitAuthority(api, &machines[n])
	}
	return machines
}

// request asks for a hand-over, as `kubectl edit` would.
func (w *world) request(api machinev1.MachineAuthority, objects ...client.Object) {
	w.t.Helper()
	for _, object := range objects {
		must(w.t, w.patch(object, `{"spec": {"authoritativeAPI": %q}}`, api))
	}
}

func (w *world) patch(object client.Object, format string, args ...any) error {
	return w.Client.Patch(w.t.Context(), object,
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

// restsAt reports whether an API has authority, nothing is pending, and the copy is true.
func (s standing) restsAt(api machinev1.MachineAuthority) bool {
	return s.api == api && s.holds(conditions.Synchronized) && s.holds(conditions.Paused) == (api == clusterAPI) &&
		conditions.Get(s.conditions, conditions.HandedOver).Reason == ""
}

func (w *world) awaitAuthority(api machinev1.MachineAuthority, objects ...client.Object) {
	w.t.Helper()
	for _, object := range objects {
		w.Await(object, "to rest with "+string(api), func() bool { return standingOf(object).restsAt(api) })
	}
}

// awaitHeldUp waits until a hand-over gives a reason for not being done, and mentions the words.
func (w *world) awaitHeldUp(object client.Object, reason string, words ...string) {
	w.t.Helper()
	w.Await(object, fmt.Sprintf("to report %s %q", reason, words), func() bool {
		s := standingOf(object)
		if s.restsAt(s.requested) {
			w.t.Fatalf("%s was handed over, and should have reported %s", object.GetName(), reason)
		}
		c := conditions.Get(s.conditions, conditions.HandedOver)
		return c.Reason == reason && containsAll(c.Message, words)
	})
}

func containsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func (w *world) requireSaid(text string, words ...string) {
	w.t.Helper()
	if !containsAll(text, words) {
		w.t.Fatalf("want %q in:\n%s", words, text)
	}
}

// A footing is what a hand-over must leave alone.
type footing struct {
	providerID string
	// changes counts the instance's changes of state, so it shows a restart.
	changes int
	node    string
	nodeUID types.UID
}

func (w *world) footing(machine string) footing {
	w.t.Helper()
	i := w.Instance(machine)
	node := harness.Node(i.NodeName)
	if w.Get(node); node.Spec.Unschedulable {
		w.t.Fatalf("the Node of %s is cordoned", machine)
	}
	return footing{i.ProviderID, len(i.Timeline), node.Name, node.UID}
}

// footings returns those of all Machines by name, and requires each Machine to name its own.
func (w *world) footings() map[string]footing {
	w.t.Helper()
	all := map[string]footing{}
	for _, m := range w.Machines() {
		f := w.footing(m.Name)
		if ptr.Deref(m.Spec.ProviderID, "") != f.providerID || m.Status.NodeRef == nil ||
			m.Status.NodeRef.Name != f.node {
			w.t.Fatalf("%s does not name its instance %s and its Node %s", m.Name, f.providerID, f.node)
		}
		all[m.Name] = f
	}
	return all
}

// requireUndisturbed requires that Machines stand where they stood, and never left Running.
func (w *world) requireUndisturbed(before map[string]footing) {
	w.t.Helper()
	now, history := w.footings(), w.history()
	for name, want := range before {
		if now[name] != want {
			w.t.Errorf("%s stands on %+v, and stood on %+v", name, now[name], want)
		}
		if phases := phasesOf(history, name); slices.Index(phases, machinev1.PhaseRunning) != len(phases)-1 {
			w.t.Errorf("%s did not stay Running: %q", name, phases)
		}
	}
}

func (w *world) requireLaunches(byMuster, byClusterAPI int) {
	w.t.Helper()
	all := w.Instances()
	ours := len(slices.DeleteFunc(slices.Clone(all), launchedByClusterAPI))
	if theirs := len(all) - ours; ours != byMuster || theirs != byClusterAPI {
		w.t.Fatalf("Muster launched %d instances and Cluster API %d, want %d and %d", ours, theirs, byMuster,
			byClusterAPI)
	}
}

// awaitNothingLeft waits until neither API has an object, and requires that no instance
// or Node outlived them.
func (w *world) awaitNothingLeft() {
	w.t.Helper()
	w.Eventually("both sides to be empty", w.empty)
	if live := w.LiveInstances(); len(live) > 0 {
		w.t.Fatalf("%d instances leaked, such as that of %s", len(live), live[0].Name)
	}
	for _, i := range w.Instances() {
		if err := w.Client.Get(w.t.Context(), client.ObjectKey{Name: i.NodeName}, harness.Node("")); err == nil {
			w.t.Errorf("the Node of %s is left", i.Name)
		}
	}
}

func (w *world) empty() error {
	for _, s := range append(slices.Clone(w.streams),
		&stream{list: infraList("AWSMachineTemplate"), namespace: w.twinNamespace}) {
		left := versions(w.list(s))
		if delete(left, controlPlane); len(left) > 0 {
			return fmt.Errorf("%T has %q", s.list, slices.Sorted(maps.Keys(left)))
		}
	}
	return nil
}

// awaitQuiet waits for a period in which nobody changes an object of either API and
// Muster sends no write, and returns how many it had sent by then.
func (w *world) awaitQuiet() int {
	w.t.Helper()
	const period = 3 * time.Second
	var last [2]int
	since := time.Now()
	w.Eventually("writes to stop", func() error {
		writes, _ := w.traffic.seen()
		now := [2]int{len(writes)}
		for _, s := range w.streams {
			now[1] += len(s.until(math.MaxInt64))
		}
		if now != last {
			last, since = now, time.Now()
		}
		if time.Since(since) < period {
			return fmt.Errorf("the latest from Muster are %q", writes[max(0, len(writes)-5):])
		}
		return nil
	})
	return last[0]
}
