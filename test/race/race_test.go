package race

import (
	"context"
	"fmt"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/run/manager"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestControllersRunTogether(t *testing.T) {
	const replicas = 12
	tn := harness.Shared(t).Tenant(t)
	memory := &memoryCloud{}
	stop := start(t, tn, memory)

	sets := []*machinev1.MachineSet{tn.MachineSet(cloudsim.AWS, "a", replicas/2),
		tn.MachineSet(cloudsim.AWS, "b", replicas/2)}
	for _, set := range sets {
		set.Spec.Template.Spec.Labels = map[string]string{"example.com/set": set.Name}
		tn.Create(set)
	}
	var instances []cloud.Instance
	tn.Eventually("the launches", func() error {
		if instances = memory.all(); len(instances) != replicas {
			return fmt.Errorf("there are %d", len(instances))
		}
		return nil
	})
	for _, i := range instances {
		node := harness.Node(i.ID)
		node.Spec.ProviderID = i.ProviderID
		// Unknown spares the drain its wait for a kubelet.
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		tn.Create(node, tn.Pod(i.ID, i.ID))
	}
	lost := &tn.AwaitRunning(replicas)[0]

	memory.terminate(func(i cloud.Instance) bool { return i.ProviderID == *lost.Spec.ProviderID })
	tn.AwaitPhase(lost, machinev1.PhaseFailed)
	tn.Delete(sets[0], sets[1])
	tn.AwaitRunning(0)
	for _, i := range memory.all() {
		if i.State != cloud.Terminated {
			t.Errorf("instance %s is %s", i.ID, i.State)
		}
	}
	if err := stop(); err != nil {
		t.Errorf("shut down: %v", err)
	}
}

func options(t *testing.T, tn *harness.Tenant, provider cloud.Provider) manager.Options {
	o := manager.Options{Providers: cloud.Providers{provider}, HomeNamespace: tn.Namespace}
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	o.AddFlags(flags)
	err := flags.Parse([]string{
		"--namespace", tn.Namespace, "--leader-elect", "--poll-interval=100ms", "--metrics-bind-address=0",
		"--health-addr=0",
	})
	if err == nil {
		o.Config, err = clientcmd.BuildConfigFromFlags("", tn.Dir.MusterKubeconfig())
	}
	if err != nil {
		t.Fatal(err)
	}
	o.Config.QPS = -1
	return o
}

func start(t *testing.T, tn *harness.Tenant, provider cloud.Provider) (stop func() error) {
	o := options(t, tn, provider)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		err := manager.Run(ctx, o)
		if ctx.Err() == nil {
			t.Errorf("the controllers stopped by themselves: %v", err)
		}
		done <- err
	}()
	return func() error {
		cancel()
		return <-done
	}
}
