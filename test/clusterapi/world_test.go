//go:build clusterapi

package clusterapi

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/test/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	// No test here waits for a Node to fall silent, so the kubelets may beat slowly.
	harness.Main(m, "--node-monitor-grace-period=5m")
}

// A world is one test's tenant, with a Cluster API namespace, Cluster and provider of its own.
type world struct {
	*harness.Tenant
	t             *testing.T
	twinNamespace string
	stopProvider  func()
	gateway       *gateway
	streams       []*stream

	muster           *harness.Muster
	traffic          traffic
	refusalsExpected bool
}

// newWorld returns a world in which nothing runs yet.
func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{Tenant: harness.Shared(t).Tenant(t), t: t}
	w.twinNamespace = w.Namespace + "-capi"
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.twinNamespace}})
	return w
}

// withMuster runs a test in a world that Muster mirrors, and then checks its whole history.
func withMuster(t *testing.T, test func(w *world)) {
	t.Helper()
	t.Parallel()
	w := newWorld(t)
	w.startClusterAPI()
	w.startMuster()
	test(w)
	must(t, checkHistory(w.history()))
}

func (w *world) startClusterAPI() {
	w.t.Helper()
	installation.once.Do(func() {
		w.install()
		installation.done = true
	})
	if !installation.done {
		w.t.Fatal("an earlier test could not install Cluster API")
	}
	w.record(&machinev1.MachineList{}, w.Namespace)
	w.record(&machinev1.MachineSetList{}, w.Namespace)
	w.record(&clusterv1.MachineList{}, w.twinNamespace)
	w.record(&clusterv1.MachineSetList{}, w.twinNamespace)
	w.record(infraList("AWSMachine"), w.twinNamespace)
	w.t.Cleanup(w.reportTwins)
	w.createCluster()
	w.admitProvider()
	w.startApprover()
	w.startProvider()
}

// startMuster runs it under its shipped roles. The test fails if the API server refuses it anything.
func (w *world) startMuster() {
	w.t.Helper()
	w.installShipped("cluster-api.yaml")
	w.t.Cleanup(func() {
		if _, refusals := w.traffic.seen(); len(refusals) > 0 && !w.refusalsExpected {
			w.t.Errorf("the API server refused Muster %d requests, the first being\n%s", len(refusals), refusals[0])
		}
	})
	// At the harness's poll interval, a busy machine passes for a cloud that does not answer.
	w.muster = w.StartMuster("--cluster-api", "--cluster-api-namespace", w.twinNamespace, "--poll-interval=3s",
		w.Proxy(w.traffic.serve))
}

// installShipped creates the objects of a shipped manifest, moved to the world's namespaces.
func (w *world) installShipped(file string) {
	w.t.Helper()
	text, err := os.ReadFile("../../deploy/manifests/" + file)
	must(w.t, err)
	objects, err := manifest.Decode(text)
	must(w.t, err)
	for _, object := range objects {
		object.SetNamespace(map[string]string{manifest.Namespace: w.Namespace,
			convert.DefaultNamespace: w.twinNamespace}[object.GetNamespace()])
		w.Create(object)
	}
}

// cli prepares the muster command, as an administrator would run it.
func (w *world) cli(args ...string) *exec.Cmd {
	return w.Command(w.t, harness.Binary(w.t, "muster"), append(args, "--namespace", w.Namespace)...)
}

func (w *world) twinMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.twinNamespace, Name: name}
}

func infraList(kind string) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(infrastructure.WithKind(kind + "List"))
	return list
}

// reportTwins adds the sets, and Cluster API's side, to what a failed test shows.
func (w *world) reportTwins() {
	if !w.t.Failed() {
		return
	}
	var text strings.Builder
	for _, s := range w.streams[1:] {
		// What cannot be read is left out.
		list := s.list.DeepCopyObject().(client.ObjectList)
		_ = w.Client.List(context.Background(), list, client.InNamespace(s.namespace), client.Limit(3))
		items, _ := meta.ExtractList(list)
		for _, item := range items {
			if object := item.(client.Object); object.GetName() != controlPlane {
				object.SetManagedFields(nil)
				encoded, _ := yaml.Marshal(object)
				text.WriteString("---\n" + string(encoded))
			}
		}
	}
	w.t.Logf("some sets and twins of %s:\n%s", w.Namespace, &text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
