//go:build clusterapi

package clusterapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

// Between them, these set every field that is carried.
const richSpec = `{"kind": "AWSMachineProviderConfig", "ami": {"id": "ami-1"}, "instanceType": "m6i.large", "keyName": "k", "publicIp": true,
	"cpuOptions": {"confidentialCompute": "Disabled"}, "tags": [{"name": "k", "value": "v"}], "iamInstanceProfile": {"id": "p"},
	"userDataSecret": {"name": "u"}, "networkInterfaceType": "EFA", "subnet": {"id": "subnet-1"},
	"securityGroups": [{"id": "sg-1"}, {"filters": [{"name": "n", "values": ["v"]}]}], "placementGroupName": "g", "placementGroupPartition": 1,
	"blockDevices": [{"ebs": {}}, {"deviceName": "/dev/sdb", "ebs": {"volumeSize": 9, "volumeType": "gp3", "iops": 4000, "throughputMib": 200, "kmsKey": {"id": "k"}}}], %s}`

var richPlacements = []string{
	`"placement": {"region": "us-east-1"}, "marketType": "Spot", "spotMarketOptions": {"maxPrice": "1"}`,
	`"capacityReservationId": "cr-1", "placement": {"region": "us-east-1", "tenancy": "host", "host": {"affinity": "DedicatedHost", "dedicatedHost": {"id": "h-0123456789abcdef0"}}}`,
	`"placement": {"region": "us-east-1", "tenancy": "host", "host": {"affinity": "DedicatedHost",
		"dedicatedHost": {"allocationStrategy": "Dynamic", "dynamicHostAllocation": {"tags": [{"name": "k", "value": "v"}]}}}}`,
}

// admit replaces an object with what the API server would store, and refuses an unknown field.
func admit[T any](w *world, object *T) {
	w.t.Helper()
	raw, err := json.Marshal(object)
	must(w.t, err)
	sent := &unstructured.Unstructured{}
	must(w.t, sent.UnmarshalJSON(raw))
	must(w.t, w.Client.Create(w.t.Context(), sent, client.DryRunAll, client.FieldValidation("Strict")))
	raw, err = sent.MarshalJSON()
	must(w.t, err)
	must(w.t, json.Unmarshal(raw, object))
}

func TestConvertedObjectsFitTheRealSchemas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startClusterAPI()
	c := convert.Context{
		Converter:   providers.All(func(string) string { return "" }).Converters()[0],
		ClusterName: w.ClusterID,
		Namespace:   w.twinNamespace,
		Platform: cloud.Platform{
			Status: configv1.PlatformStatus{AWS: &configv1.AWSPlatformStatus{IPFamily: configv1.DualStackIPv6Primary}},
		},
	}
	for _, placement := range richPlacements {
		set := w.MachineSet(cloudsim.AWS, "rich", 1)
		spec := &set.Spec.Template.Spec
		spec.ProviderSpec.Value = &runtime.RawExtension{Raw: fmt.Appendf(nil, richSpec, placement)}
		spec.LifecycleHooks.PreDrain = []machinev1.LifecycleHook{{Name: "example.com/" + strings.Repeat("x", 80),
			Owner: "ops"}}
		twinSet, template, found := c.SetToCAPI(set, nil, nil)
		must(t, found.Err())
		admit(w, template)
		admit(w, twinSet)
		setBack, found := c.SetFromCAPI(twinSet, template, set)
		must(t, found.Err())

		m := mapi.NewMachine(set)
		m.Name, m.Spec.ProviderID = "rich", new("aws:///us-east-1a/i-1")
		twin, infra, _ := c.MachineToCAPI(m, nil, nil)
		admit(w, infra)
		admit(w, twin)
		w.requireSaid(string(infra.Spec), `"cloudInit":{}`)
		back, found := c.MachineFromCAPI(twin, infra, m)
		must(t, found.Err())
		// Muster replaces an AWSMachine that it would have written differently, and would do so without end.
		if _, again, _ := c.MachineToCAPI(m, twin, infra); !cloud.SameJSON(again.Spec, infra.Spec) {
			t.Errorf("the server's defaults make %s look outdated", infra.Spec)
		}
		for _, got := range []machinev1.MachineSpec{setBack.Spec.Template.Spec, back.Spec} {
			if !cloud.SameJSON(convert.ProviderSpec(got), convert.ProviderSpec(*spec)) {
				t.Errorf("the server's defaults changed the providerSpec into %s", convert.ProviderSpec(got))
			}
		}
	}
}

func TestWhatConvertPrintsRunsWithoutMuster(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startClusterAPI()
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	set.SetGroupVersionKind(machinev1.GroupVersion.WithKind("MachineSet"))
	file, err := json.Marshal(set)
	must(t, err)
	convert := w.Command(t, harness.Binary(t, "muster"), "convert", "-f", "-", "--cluster-api-namespace",
		w.twinNamespace)
	convert.Stdin, convert.Stderr = strings.NewReader(string(file)), t.Output()
	printed, err := convert.Output()
	must(t, err)
	apply := w.Command(t, testenv.Program(t, "kubectl"), "apply", "--namespace", w.twinNamespace, "-f", "-")
	apply.Stdin = strings.NewReader(string(printed))
	harness.Output(t, apply)

	twin := w.twinSet(set)
	w.Get(twin)
	w.Create(&corev1.Secret{ObjectMeta: w.twinMeta(*twin.Spec.Template.Spec.Bootstrap.DataSecretName),
		StringData: map[string]string{"value": "{}"}})
	w.Await(twin, "to have a ready Machine", func() bool {
		return twin.Status.ReadyReplicas != nil && *twin.Status.ReadyReplicas == 1
	})
	w.requireLaunches(0, 1)
}
