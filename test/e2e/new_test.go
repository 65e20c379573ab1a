package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// starterValues returns what a user of a cloud would put in the starter's placeholders.
func starterValues(cloud cloudsim.Cloud, cluster string) map[string]string {
	return map[cloudsim.Cloud]map[string]string{
		cloudsim.AWS: {
			"AMI_ID": "ami-0123456789abcdef0", "REGION": "us-east-1", "ZONE": "us-east-1a",
			"SUBNET_ID": "subnet-01234567890000000", "SECURITY_GROUP_ID": "sg-0123456789abcdef0",
			"INSTANCE_PROFILE": cluster + "-worker-profile",
		},
		cloudsim.Azure: {
			"IMAGE_ID": "/resourceGroups/" + cluster + "-rg/providers/Microsoft.Compute/images/worker",
			"REGION":   "eastus", "ZONE": "1", "RESOURCE_GROUP": cluster + "-rg",
			"NETWORK_RESOURCE_GROUP": cluster + "-rg", "VNET": cluster + "-vnet", "SUBNET": cluster + "-worker-subnet",
		},
		cloudsim.GCP: {
			"PROJECT_ID": cluster + "-project", "REGION": "us-central1", "ZONE": "us-central1-a",
			"IMAGE": "projects/images/global/images/worker", "NETWORK": cluster + "-network",
			"SUBNET": cluster + "-worker-subnet", "NETWORK_TAG": cluster + "-worker",
			"SERVICE_ACCOUNT": "worker@" + cluster + "-project.iam.gserviceaccount.com",
		},
	}[cloud]
}

// printedBy returns a command's standard output alone.
func (w world) printedBy(args ...string) string {
	w.t.Helper()
	cmd := w.cliCommand(args...)
	cmd.Stderr = w.t.Output()
	out, err := cmd.Output()
	if err != nil {
		w.t.Fatalf("%s: %v", cmd, err)
	}
	return string(out)
}

// lintAndCreate creates the object in a manifest, which must pass a strict lint.
func (w world) lintAndCreate(manifest string) *unstructured.Unstructured {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "set.yaml")
	if err := os.WriteFile(path, []byte(manifest), 0o600); err != nil {
		w.t.Fatal(err)
	}
	harness.Output(w.t, w.Command(w.t, harness.Binary(w.t, "muster"), "lint", "--strict", path))
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		w.t.Fatal(err)
	}
	w.Create(object)
	return object
}

func TestAFilledStarterAndItsCopyLaunch(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster()
		first, second := w.Name("a"), w.Name("b")
		starter := w.printedBy("new", "machineset", first, "--cloud", string(cloud))
		starter = strings.ReplaceAll(starter, "<REPLACE_CLUSTER_ID>", w.ClusterID)
		for name, value := range starterValues(cloud, w.ClusterID) {
			starter = strings.ReplaceAll(starter, "<REPLACE_"+name+">", value)
		}
		set := w.lintAndCreate(starter)
		w.AwaitRunning(1)
		w.Await(set, "the instance type's size", func() bool { return set.GetAnnotations()[mapi.CPUAnnotation] != "" })

		copied := w.printedBy("new", "machineset", second, "--from", first)
		if strings.Contains(copied, "annotations:") || strings.Contains(copied, first+"\n") {
			w.t.Errorf("the copy has its source's annotations or name:\n%s", copied)
		}
		w.lintAndCreate(copied)
		machines := w.AwaitRunning(2)
		if machines[0].Labels[mapi.SetLabel] == machines[1].Labels[mapi.SetLabel] {
			w.t.Errorf("both Machines have the labels %v", machines[0].Labels)
		}
		w.requireLaunches(2)
	})
}
