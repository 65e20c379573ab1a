//go:build linux

package realnodes

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const (
	// setLabel names the set of a Machine.
	setLabel = "machine.openshift.io/cluster-api-machineset"
	// poolLabel names the set of a Node, so that each story's pods stay on that story's Nodes.
	poolLabel = "pool"
)

// newSet creates a copy of the guide's MachineSet, with edits to its providerSpec.
func (c *cluster) newSet(
	t *testing.T, name string, replicas int32, edits ...func(*machinev1.AWSMachineProviderConfig),
) *machinev1.MachineSet {
	t.Helper()
	set := &machinev1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       *c.workers.Spec.DeepCopy(),
	}
	set.Spec.Replicas = &replicas
	set.Spec.Selector.MatchLabels[setLabel], set.Spec.Template.Labels[setLabel] = name, name
	set.Spec.Template.Spec.Labels = map[string]string{poolLabel: name}

	raw := &set.Spec.Template.Spec.ProviderSpec.Value.Raw
	var spec machinev1.AWSMachineProviderConfig
	must(t, json.Unmarshal(*raw, &spec))
	for _, edit := range edits {
		edit(&spec)
	}
	var err error
	*raw, err = json.Marshal(spec)
	must(t, err)
	must(t, c.Create(t.Context(), set))
	return set
}

// patch applies a JSON merge patch, and brings the object up to date.
func (c *cluster) patch(t *testing.T, object client.Object, patch string) {
	t.Helper()
	must(t, c.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (c *cluster) machinesOf(t *testing.T, set *machinev1.MachineSet) []machinev1.Machine {
	t.Helper()
	var machines machinev1.MachineList
	must(t, c.List(t.Context(), &machines, client.MatchingLabels{setLabel: set.Name}))
	return machines.Items
}

// awaitReady waits until a set has exactly its number of Machines, all with a ready Node, and returns them.
func (c *cluster) awaitReady(t *testing.T, set *machinev1.MachineSet) (machines []machinev1.Machine) {
	t.Helper()
	want := slices.Repeat([]string{conditions.NodeReady}, int(*set.Spec.Replicas))
	eventually(t, fmt.Sprintf("%d ready Machines in %s", len(want), set.Name), func() error {
		machines = c.machinesOf(t, set)
		var reasons []string
		for _, m := range machines {
			if m.DeletionTimestamp != nil {
				return fmt.Errorf("%s is being deleted", m.Name)
			}
			reasons = append(reasons, conditions.ReadyOf(&m).Reason)
		}
		return expect(slices.Equal(reasons, want), "their reasons are %q", reasons)
	})
	return machines
}

// hasReason brings a Machine up to date, and checks its Ready condition's reason and some words of its message.
func (c *cluster) hasReason(t *testing.T, m *machinev1.Machine, reason, words string) error {
	if err := c.Get(t.Context(), client.ObjectKeyFromObject(m), m); err != nil {
		return err
	}
	ready := conditions.ReadyOf(m)
	return expect(ready.Reason == reason && strings.Contains(ready.Message, words), "it is %s, with %s: %s",
		ptr.Deref(m.Status.Phase, "new"), ready.Reason, ready.Message)
}

func (c *cluster) awaitReason(t *testing.T, m *machinev1.Machine, reason, words string) {
	t.Helper()
	eventually(t, m.Name+" to report "+reason, func() error { return c.hasReason(t, m, reason, words) })
}

// awaitRemoved waits until a Machine is gone, and requires its Node and its instance to have gone before it.
func (c *cluster) awaitRemoved(t *testing.T, m *machinev1.Machine) {
	t.Helper()
	eventually(t, m.Name+" to be gone", func() error {
		var now machinev1.Machine
		err := c.Get(t.Context(), client.ObjectKeyFromObject(m), &now)
		return expect(apierrors.IsNotFound(err), "reading it returns %v and %+v", err, conditions.ReadyOf(&now))
	})
	if err := c.Get(t.Context(), client.ObjectKey{Name: nodeOf(m)}, &corev1.Node{}); !apierrors.IsNotFound(err) {
		t.Errorf("%s is gone, and reading its Node returns %v", m.Name, err)
	}
	if instance, _ := c.cloud.instanceOf(t, m.Name); instance.State(c.cloud.Now()) != cloudsim.Terminated {
		t.Errorf("%s is gone, and its instance is %s", m.Name, instance.State(c.cloud.Now()))
	}
}

func nodeOf(m *machinev1.Machine) string { return m.Status.NodeRef.Name }

// cutPower stops a Machine's instance, as from the cloud's console.
func (c *cluster) cutPower(t *testing.T, m *machinev1.Machine) {
	t.Helper()
	instance, _ := c.cloud.instanceOf(t, m.Name)
	must(t, c.cloud.Stop(instance.ID, cloudsim.ByConsole))
}

// addHealthCheck does what the repair guide says: it applies the example's check with a set's selector and timeouts.
func (c *cluster) addHealthCheck(t *testing.T, set *machinev1.MachineSet) {
	t.Helper()
	check, _, _ := strings.Cut(readFile(t, "../../examples/healthcheck.yaml"), "---\n")
	check = replace(t, check, "name: workers", "name: "+set.Name)
	check = replace(t, check, "machine.openshift.io/cluster-api-machine-role: worker", setLabel+": "+set.Name)
	// A new Node has Ready=False for a moment, so that timeout stays long.
	c.apply(t, replace(t, check, "status: Unknown\n      timeout: 5m", "status: Unknown\n      timeout: 5s"))
}
