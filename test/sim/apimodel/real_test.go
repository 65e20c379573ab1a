package apimodel_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/sim/apimodel"
	"github.com/muster/muster/test/testenv"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A server is the model, or the real one behind the client that ships.
type server interface {
	FreshMachine(context.Context, types.NamespacedName) (*machinev1.Machine, error)
	CreateMachine(context.Context, *machinev1.Machine) (*machinev1.Machine, error)
	DeleteMachine(context.Context, *machinev1.Machine) error
	PatchMachine(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error)
	PatchMachineStatus(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error)
	FreshMachineSet(context.Context, types.NamespacedName) (*machinev1.MachineSet, error)
	PatchMachineSetStatus(ctx context.Context, from, to *machinev1.MachineSet) error
	FreshNode(context.Context, string) (*corev1.Node, error)
	PatchNode(ctx context.Context, from, to *corev1.Node) error
	DeleteNode(context.Context, *corev1.Node) error
	PodsOn(ctx context.Context, node string) ([]*corev1.Pod, error)
	Evict(ctx context.Context, pod *corev1.Pod, gracePeriodSeconds *int64) error

	// These are what users and the rest of Kubernetes do.
	add(client.Object)
	deleteSet(*machinev1.MachineSet)
	forbidEvictions()
	eventually(what string, check func() error)
}

func TestTheModelBehavesLikeTheRealServer(t *testing.T) {
	for name, stock := range map[string]bool{"Muster's CRDs": false, "stock CRDs": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sandbox := startSandbox(t, stock)
			for name, behaviour := range behaviours {
				t.Run(name+"/model", func(t *testing.T) {
					behaviour(fixture{t, model{apimodel.New(time.Now, stock), t}, "machines", stock})
				})
				t.Run(name+"/real", func(t *testing.T) {
					tenant := sandbox.Tenant(t)
					behaviour(fixture{t, connect(t, tenant), tenant.Namespace, stock})
				})
			}
		})
	}
}

func startSandbox(t *testing.T, stock bool) *harness.Sandbox {
	if !stock {
		return harness.Shared(t)
	}
	manifests := filepath.Join(testenv.ModuleDir(t, "github.com/openshift/api"),
		"machine/v1beta1/zz_generated.crd-manifests")
	crds, err := filepath.Glob(filepath.Join(manifests, "*-Default.crd.yaml"))
	if err != nil || len(crds) == 0 {
		t.Fatalf("find the stock CRDs in %s: %v", manifests, err)
	}
	return harness.New(t, append([]string{"--crds"}, crds...)...)
}

type realServer struct {
	*kube.Cluster
	tenant *harness.Tenant
}

func connect(t *testing.T, tenant *harness.Tenant) realServer {
	t.Helper()
	c, err := cluster.New(tenant.Config, func(o *cluster.Options) { o.Scheme = kube.Scheme() })
	if err != nil {
		t.Fatal(err)
	}
	shipped, err := kube.New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return realServer{shipped, tenant}
}

func (r realServer) add(o client.Object) {
	r.tenant.Create(o)
	if pod, ok := o.(*corev1.Pod); ok {
		// A budget protects only a pod that runs.
		r.tenant.UpdateStatus(pod, func() {
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		})
	}
}

func (r realServer) deleteSet(set *machinev1.MachineSet)        { r.tenant.Delete(set) }
func (r realServer) eventually(what string, check func() error) { r.tenant.Eventually(what, check) }

func (r realServer) forbidEvictions() {
	r.tenant.Create(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.tenant.Namespace, Name: "all"},
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{},
			MinAvailable: new(intstr.FromInt32(10))},
	})
}

type model struct {
	*apimodel.Server
	t *testing.T
}

func (m model) FreshMachine(_ context.Context, key types.NamespacedName) (*machinev1.Machine, error) {
	return m.Machines.Get(key.Name)
}

func (m model) CreateMachine(_ context.Context, o *machinev1.Machine) (*machinev1.Machine, error) {
	return m.Machines.Create(o)
}

func (m model) DeleteMachine(_ context.Context, o *machinev1.Machine) error {
	return m.Machines.DeleteAsRead(o)
}

func (m model) PatchMachine(_ context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	return m.Machines.Patch(from, to)
}

func (m model) PatchMachineStatus(_ context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	return m.Machines.PatchStatus(from, to)
}

func (m model) FreshMachineSet(_ context.Context, key types.NamespacedName) (*machinev1.MachineSet, error) {
	return m.Sets.Get(key.Name)
}

func (m model) PatchMachineSetStatus(_ context.Context, from, to *machinev1.MachineSet) error {
	return errorOf(m.Sets.PatchStatus(from, to))
}

func (m model) FreshNode(_ context.Context, name string) (*corev1.Node, error) {
	return m.Nodes.Get(name)
}

func (m model) PatchNode(_ context.Context, from, to *corev1.Node) error {
	return errorOf(m.Nodes.Patch(from, to))
}

func (m model) DeleteNode(_ context.Context, node *corev1.Node) error { return m.Nodes.Delete(node) }

func (m model) PodsOn(context.Context, string) ([]*corev1.Pod, error) { return m.Pods.Items, nil }

func (m model) Evict(_ context.Context, pod *corev1.Pod, _ *int64) error { return m.Server.Evict(pod) }

func (m model) add(o client.Object) {
	var err error
	switch o := o.(type) {
	case *machinev1.MachineSet:
		_, err = m.Sets.Create(o)
	case *corev1.Node:
		_, err = m.Nodes.Create(o)
	case *corev1.Pod:
		_, err = m.Pods.Create(o)
	}
	m.eventually("a creation", func() error { return err })
}

func (m model) deleteSet(set *machinev1.MachineSet) {
	m.eventually("a deletion", func() error { return m.Sets.Delete(set) })
	m.CollectGarbage()
}

func (m model) forbidEvictions() { m.Budget = true }

func (m model) eventually(what string, check func() error) {
	m.t.Helper()
	if err := check(); err != nil {
		m.t.Fatalf("%s: %v", what, err)
	}
}

func errorOf[T any](_ T, err error) error { return err }
