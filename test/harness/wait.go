package harness

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// Timeout bounds every wait. It is long, for the sake of a loaded machine.
const Timeout = 3 * time.Minute

const pollInterval = 100 * time.Millisecond

// Eventually waits until check returns nil. It fails with the last error after
// Timeout, or as soon as a controller or the sandbox crashes.
func (tn *Tenant) Eventually(what string, check func() error) {
	tn.t.Helper()
	tn.EventuallyWithin(what, Timeout, check)
}

// EventuallyWithin is Eventually with a time limit of the test's choosing.
func (tn *Tenant) EventuallyWithin(what string, limit time.Duration, check func() error) {
	tn.t.Helper()
	deadline := time.Now().Add(limit)
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		tn.requireNoCrash()
		if time.Now().After(deadline) {
			tn.t.Fatalf("timed out waiting for %s: %v", what, err)
		}
		time.Sleep(pauseAfter(time.Since(began)))
	}
}

// pauseAfter returns the pause that follows a check. A slow check means a large list or a busy
// sandbox, and frequent checks would then take CPU time from the work that the test waits for.
func pauseAfter(check time.Duration) time.Duration {
	return min(max(pollInterval, 4*check), time.Second)
}

// Consistently requires check to return nil throughout a period.
func (tn *Tenant) Consistently(what string, period time.Duration, check func() error) {
	tn.t.Helper()
	for began := time.Now(); time.Since(began) < period; time.Sleep(pollInterval) {
		tn.requireNoCrash()
		if err := check(); err != nil {
			tn.t.Fatalf("expected %s, but after %s: %v", what, time.Since(began).Round(time.Millisecond), err)
		}
	}
}

func (tn *Tenant) requireNoCrash() {
	tn.t.Helper()
	must(tn.t, tn.crashed())
	must(tn.t, tn.addons.crashed())
	for _, m := range tn.musters {
		must(tn.t, m.crashed())
	}
}

// Await keeps bringing an object up to date, until it exists and done returns true.
func (tn *Tenant) Await(object client.Object, what string, done func() bool) {
	tn.t.Helper()
	tn.Eventually(object.GetName()+" "+what, func() error {
		if err := tn.read(object); err != nil || done() {
			return err
		}
		return unmet{object}
	})
}

// AwaitPhase waits for a Machine to reach a phase.
func (tn *Tenant) AwaitPhase(machine *machinev1.Machine, phase string) {
	tn.t.Helper()
	tn.Await(machine, "to be "+phase, func() bool { return ptr.Deref(machine.Status.Phase, "") == phase })
}

// AwaitRunning waits until the tenant has exactly count Machines, all Running, and returns them.
func (tn *Tenant) AwaitRunning(count int) []machinev1.Machine {
	tn.t.Helper()
	var machines []machinev1.Machine
	tn.Eventually(fmt.Sprintf("%d Running Machines", count), func() error {
		machines = tn.Machines()
		var phases []string
		for _, m := range machines {
			phases = append(phases, ptr.Deref(m.Status.Phase, ""))
		}
		if !slices.Equal(phases, slices.Repeat([]string{machinev1.PhaseRunning}, count)) {
			return fmt.Errorf("the phases are %q", phases)
		}
		return nil
	})
	return machines
}

// AwaitNode waits for the named Node's Ready condition to have a status, and returns the Node.
func (tn *Tenant) AwaitNode(name string, ready corev1.ConditionStatus) *corev1.Node {
	tn.t.Helper()
	node := Node(name)
	tn.Await(node, "to have Ready="+string(ready), func() bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == ready
		})
	})
	return node
}

// AwaitGone waits until objects no longer exist.
func (tn *Tenant) AwaitGone(objects ...client.Object) {
	tn.t.Helper()
	for _, object := range objects {
		tn.Eventually(object.GetName()+" to be gone", func() error {
			switch err := tn.read(object); {
			case apierrors.IsNotFound(err):
				return nil
			case err != nil:
				return err
			}
			return unmet{object}
		})
	}
}

// unmet is the error for an object that is not yet as a test wants it. The object is encoded
// only if the wait times out.
type unmet struct{ object client.Object }

func (u unmet) Error() string { return "it is\n" + toYAML(u.object) }

func toYAML(object client.Object) string {
	object = object.DeepCopyObject().(client.Object)
	object.SetManagedFields(nil)
	encoded, err := yaml.Marshal(object)
	if err != nil {
		return err.Error()
	}
	return string(encoded)
}

// report logs the tenant's Machines, instances and logs if the test has failed,
// and fails it if a controller has crashed.
func (tn *Tenant) report() {
	for _, m := range tn.musters {
		if err := m.crashed(); err != nil && !tn.t.Failed() {
			tn.t.Error(err)
		}
	}
	if !tn.t.Failed() {
		return
	}
	// What cannot be read is left out.
	ctx := context.Background()
	var text strings.Builder
	var machines machinev1.MachineList
	_ = tn.Client.List(ctx, &machines, client.InNamespace(tn.Namespace), client.Limit(6))
	for _, m := range machines.Items {
		m.Spec.ProviderSpec.Value = nil
		fmt.Fprintf(&text, "--- Machine, without its providerSpec\n%s", toYAML(&m))
	}
	instances, _ := tn.Cloud.Instances(ctx, tn.scope())
	for _, i := range instances {
		fmt.Fprintf(&text, "--- Instance %s of %s:", i.ID, i.Name)
		for _, c := range i.Timeline {
			fmt.Fprintf(&text, " %s %s (%s);", c.At.Format("15:04:05.000"), c.State, c.Cause)
		}
		text.WriteString("\n")
	}
	logs := []string{tn.Dir.Log("muster")}
	for _, m := range tn.musters {
		logs = append(logs, m.logFile)
	}
	for _, path := range logs {
		if log, err := os.ReadFile(path); err == nil {
			fmt.Fprintf(&text, "--- %s\n%s", path, tail(string(log)))
		}
	}
	tn.t.Logf("the state of %s:\n%s", tn.Namespace, &text)
}
