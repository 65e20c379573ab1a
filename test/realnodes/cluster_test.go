//go:build linux

package realnodes

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/manual"
)

// namespace is where the guide installs Muster.
const namespace = "openshift-machine-api"

// A cluster is a kubeadm cluster on the island, with Muster's chart installed.
type cluster struct {
	client.Client
	cloud *cloud
	// controlPlane is also where the docs' commands run.
	controlPlane *host
	guide        *manual.Page
	// workers is the guide's MachineSet.
	workers *machinev1.MachineSet
}

// followGuide runs the kubeadm guide from its first step to its last.
func followGuide(t *testing.T) *cluster {
	createNetwork(t)
	c := &cluster{guide: manual.Read(t, "guides/kubeadm.md")}
	c.cloud = startCloud(t, bakeMachineImage(t))
	c.createCluster(t)
	c.installMuster(t)
	c.addNodes(t)
	c.guide.RequireEveryBlockUsed(t)
	return c
}

// sh runs a script on the control plane's host.
func (c *cluster) sh(t *testing.T, script string) string {
	t.Helper()
	return c.controlPlane.mustRun(t, script)
}

// step runs the guide's block that contains some words.
func (c *cluster) step(t *testing.T, words string) string {
	t.Helper()
	return c.sh(t, c.guide.Code(t, words))
}

func (c *cluster) apply(t *testing.T, manifest string) {
	t.Helper()
	c.sh(t, "kubectl apply -f - <<'MANIFEST'\n"+manifest+"\nMANIFEST")
}

func (c *cluster) createCluster(t *testing.T) {
	h, err := newHost(c.cloud.image, "control-plane", controlPlaneIP)
	must(t, err)
	c.controlPlane = h
	t.Cleanup(func() { c.reportFailure(t) })
	must(t, h.powerOn())
	must(t, os.CopyFS(h.disk.path("root/deploy"), os.DirFS("../../deploy")))
	must(t, h.disk.write(map[string]string{
		"root/cluster.yaml":    kubeadmConfig(t, h, c.guide.Code(t, "kind: ClusterConfiguration")),
		"root/kube-proxy.yaml": readFile(t, "testdata/kube-proxy.yaml"),
	}))
	c.step(t, "kubeadm init")
	c.sh(t, "kubectl -n kube-system patch daemonset kube-proxy --patch-file kube-proxy.yaml")
	c.connect(t)

	eventually(t, "the control plane's serving request", func() error {
		var requests certificatesv1.CertificateSigningRequestList
		must(t, c.List(t.Context(), &requests,
			client.MatchingFields{"spec.signerName": certificatesv1.KubeletServingSignerName}))
		return expect(len(requests.Items) > 0, "there is none")
	})
	c.step(t, "certificate approve")
}

func (c *cluster) connect(t *testing.T) {
	log.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", c.controlPlane.disk.path("root/.kube/config"))
	must(t, err)
	config.QPS, config.Timeout = -1, patience
	types := runtime.NewScheme()
	must(t, scheme.AddToScheme(types))
	must(t, machinev1.Install(types))
	c.Client, err = client.New(config, client.Options{Scheme: types})
	must(t, err)
}

func (c *cluster) installMuster(t *testing.T) {
	c.step(t, "delete clusterrolebinding")
	must(t, c.controlPlane.disk.write(map[string]string{"root/simulator.yaml": `env:
  - {name: AWS_ENDPOINT_URL, value: "http://` + cloudAddress + `"}
  - {name: AWS_EC2_METADATA_DISABLED, value: "true"}`}))
	install := replace(t, c.guide.Code(t, "helm install"), "REGISTRY", registry)
	c.sh(t, replace(t, install, "helm install", "helm install --values simulator.yaml"))
	c.storeCredentials(t, c.guide.Code(t, "create secret"), cloudsim.DefaultAccount)
}

// storeCredentials runs a command with the keys of one of the cloud's accounts in its environment.
func (c *cluster) storeCredentials(t *testing.T, command, account string) {
	t.Helper()
	var variables strings.Builder
	for key, value := range c.cloud.ec2.Credentials(account) {
		fmt.Fprintf(&variables, "%s=%s\n", strings.ToUpper(key), value)
	}
	c.sh(t, variables.String()+command)
}

// starterValues are what a user would put in the placeholders of a new MachineSet.
var starterValues = strings.NewReplacer(
	"<REPLACE_CLUSTER_ID>", "island",
	"<REPLACE_AMI_ID>", "ami-0123456789abcdef0",
	"<REPLACE_REGION>", "us-east-1",
	"<REPLACE_ZONE>", "us-east-1a",
	"<REPLACE_SUBNET_ID>", "subnet-01234567890000000",
	"<REPLACE_SECURITY_GROUP_ID>", "sg-0123456789abcdef0",
	"<REPLACE_INSTANCE_PROFILE>", "worker",
)

func (c *cluster) addNodes(t *testing.T) {
	c.step(t, "kubeadm token create")
	c.step(t, "muster new machineset")
	filled := starterValues.Replace(c.sh(t, "cat workers.yaml"))
	must(t, c.controlPlane.disk.write(map[string]string{"root/workers.yaml": filled}))
	c.step(t, "apply -f workers.yaml")
	var sets machinev1.MachineSetList
	must(t, c.List(t.Context(), &sets))
	c.workers = &sets.Items[0]

	instance, _ := c.cloud.instanceOf(t, c.awaitReady(t, c.workers)[0].Name)
	listed := strings.Join(strings.Fields(c.step(t, "kubectl get nodes")), " ")
	if want := instance.NodeName + " " + instance.ProviderID; !strings.Contains(listed, want) {
		t.Errorf("the Nodes are %q, without %q", listed, want)
	}
}

// reportFailure logs the state of the cluster and the ends of its logs, which go with the island.
func (c *cluster) reportFailure(t *testing.T) {
	if !t.Failed() {
		return
	}
	state, err := c.controlPlane.run(context.Background(), `exec 2>&1; set +e
		kubectl get nodes,csr,pods -A -o wide --request-timeout 10s || exit 0
		kubectl get events -A --field-selector type=Warning | tail -n 30
		muster get machines
		exit 0`)
	if err != nil {
		state = err.Error()
	}
	for _, h := range append(c.cloud.allHosts(), c.controlPlane) {
		state += h.disk.tails(8, "var/log/*.log") + h.disk.tails(4, "var/log/pods/kube-system_*/*/*.log") +
			h.disk.tails(60, "var/log/pods/*/muster/*.log")
	}
	t.Log("the state of the cluster:\n" + state)
}
