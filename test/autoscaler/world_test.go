package autoscaler

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

var binary = flag.String("autoscaler", "",
	"the absolute path of OpenShift's cluster-autoscaler, with the providers openshift and clusterapi")

func TestMain(m *testing.M) { harness.Main(m) }

// A provider is the autoscaler's code for one API. It is selected by a flag and a variable.
type provider struct{ name, variable string }

var (
	openShift = provider{"openshift", "OPENSHIFT_CLUSTERAPI_DISABLE=true"}
	// upstream reads none of OpenShift's size annotations.
	upstream = provider{"clusterapi", "CAPI_GROUP=" + machinev1.GroupName}
)

// An offer is a cloud's providerSpec key for the instance type, and three types with 4 CPUs.
type offer struct{ key, first, second, third string }

var offers = map[cloudsim.Cloud]offer{
	cloudsim.AWS:   {"instanceType", "m6i.xlarge", "m5.xlarge", "c5.xlarge"},
	cloudsim.Azure: {"vmSize", "Standard_D4s_v3", "Standard_D4s_v5", "Standard_E4s_v3"},
	cloudsim.GCP:   {"machineType", "n2-standard-4", "e2-standard-4", "n1-standard-4"},
}

// poolLabel is on the Nodes that may run the workload.
const poolLabel = "example.com/pool"

// A world is one story's sandbox, with Muster at its default settings.
type world struct {
	*harness.Tenant
	t     *testing.T
	cloud cloudsim.Cloud
	offer offer

	machines *history[*machinev1.Machine]
	pods     *history[*corev1.Pod]
}

func newWorld(t *testing.T, cloud cloudsim.Cloud) *world {
	t.Helper()
	if *binary == "" {
		t.Skip("needs the cluster autoscaler's binary: pass -autoscaler=PATH")
	}
	if _, err := os.Stat(*binary); err != nil {
		t.Fatalf("-autoscaler: %v", err)
	}
	t.Parallel()
	harness.Binary(t, "muster") // The sandbox runs the muster beside it.
	// The provider for OpenShift sees only the example's namespace. The grace period is long so that no
	// Node becomes unreachable on a loaded machine.
	sandbox := harness.New(t, "--no-controller=false", "--boot-time=3s", "--node-monitor-grace-period=2m")
	w := &world{Tenant: sandbox.Example(t), t: t, cloud: cloud, offer: offers[cloud]}
	w.machines = record[*machinev1.Machine](w, &machinev1.MachineList{})
	w.pods = record[*corev1.Pod](w, &corev1.PodList{})
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// scalableSet returns a set that the autoscaler may scale from 0 to 5. It is not yet created.
func (w *world) scalableSet(name, instanceType string, replicas int32) *machinev1.MachineSet {
	w.t.Helper()
	set := w.MachineSet(w.cloud, name, replicas)
	set.Annotations = map[string]string{mapi.AutoscalerMinAnnotation: "0", mapi.AutoscalerMaxAnnotation: "5"}
	set.Spec.Template.Spec.Labels = map[string]string{poolLabel: "app"}
	w.setType(set, instanceType)
	return set
}

func (w *world) setType(set *machinev1.MachineSet, instanceType string) {
	w.t.Helper()
	harness.EditProviderSpec(w.Tenant, &set.Spec.Template.Spec, func(fields *map[string]json.RawMessage) {
		(*fields)[w.offer.key] = json.RawMessage(`"` + instanceType + `"`)
	})
}

func (w *world) createPolicy(set *machinev1.MachineSet, spec v1alpha1.MachineSetPolicySpec) *v1alpha1.MachineSetPolicy {
	w.t.Helper()
	policy := &v1alpha1.MachineSetPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name}, Spec: spec,
	}
	w.Create(policy)
	return policy
}

// startAutoscaler runs the autoscaler, and waits until it has found the sets. Among sets that can hold a
// pod, it prefers them in the given order.
func (w *world) startAutoscaler(p provider, sets []*machinev1.MachineSet, flags ...string) {
	w.t.Helper()
	var priorities strings.Builder
	for n, set := range sets {
		fmt.Fprintf(&priorities, "%d: ['/%s$']\n", len(sets)-n, set.Name)
	}
	w.Create(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-priority-expander"},
		Data:       map[string]string{"priorities": priorities.String()},
	})
	w.StartAddonWith(w.t, "autoscaler", []string{p.variable}, *binary, append([]string{
		"--cloud-provider=" + p.name, "--kubeconfig=" + w.Dir.Kubeconfig(),
		"--address=127.0.0.1:0", "--leader-elect=false", "--expander=priority", "-v=1",
	}, flags...)...)
	w.t.Cleanup(func() {
		if log, err := os.ReadFile(w.Dir.Log("autoscaler")); err == nil && w.t.Failed() {
			w.t.Logf("the autoscaler's log ends:\n%s", log[max(0, len(log)-12000):])
		}
	})
	status := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"},
	}
	for _, set := range sets {
		w.Await(status, "to list "+set.Name, func() bool { return strings.Contains(status.Data["status"], set.Name) })
	}
}

// awaitSize waits until a set wants that many Machines, has no other, and has them all available.
func (w *world) awaitSize(set *machinev1.MachineSet, replicas int32) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("%s to settle at %d", set.Name, replicas), func() error {
		w.Get(set)
		members := slices.DeleteFunc(w.Machines(), func(m machinev1.Machine) bool {
			return m.Labels[mapi.SetLabel] != set.Name
		})
		if *set.Spec.Replicas != replicas || set.Status.AvailableReplicas != replicas || len(members) != int(replicas) {
			return fmt.Errorf("it wants %d Machines and has %d, of which %d are available",
				*set.Spec.Replicas, len(members), set.Status.AvailableReplicas)
		}
		return nil
	})
}

// requireMade requires that a set has made exactly that many Machines since the story began.
func (w *world) requireMade(set *machinev1.MachineSet, want int) {
	w.t.Helper()
	made := w.machines.first(func(m *machinev1.Machine) bool { return m.Labels[mapi.SetLabel] == set.Name })
	if len(made) != want {
		w.t.Errorf("%s has made %d Machines, want %d", set.Name, len(made), want)
	}
}
