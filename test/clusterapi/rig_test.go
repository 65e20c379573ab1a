//go:build clusterapi

package clusterapi

import (
	"fmt"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/test/harness"
)

var immutable = regexp.MustCompile(`cannot be modified|is immutable`)

// If this fails, the fault is in the rig and not in Muster, which is not running.
func TestClusterAPIWorksWithoutMuster(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startClusterAPI()
	template := infraObject("AWSMachineTemplate", w.twinNamespace, "native")
	template.Object["spec"] = map[string]any{"template": map[string]any{"spec": map[string]any{
		"ami": map[string]any{"id": "ami-0123456789abcdef0"}, "instanceType": "m6i.xlarge",
		"iamInstanceProfile": "worker", "cloudInit": map[string]any{"insecureSkipSecretsManager": true},
		"additionalSecurityGroups": []any{map[string]any{"id": "sg-1"}},
		"subnet": map[string]any{"filters": []any{map[string]any{"name": "tag:Name",
			"values": []any{"private-us-east-1a"}}}},
	}}}
	bootstrap := &corev1.Secret{ObjectMeta: w.twinMeta("native"), StringData: map[string]string{"value": "{}"}}
	// The core's webhook supplies the selector.
	set := &clusterv1.MachineSet{ObjectMeta: w.twinMeta("native"), Spec: clusterv1.MachineSetSpec{
		ClusterName: w.ClusterID,
		Replicas:    new(int32(2)),
		Template: clusterv1.MachineTemplateSpec{Spec: clusterv1.MachineSpec{
			ClusterName:       w.ClusterID,
			FailureDomain:     region + "a",
			Bootstrap:         clusterv1.Bootstrap{DataSecretName: &bootstrap.Name},
			InfrastructureRef: infraReference("AWSMachineTemplate", template.GetName()),
		}},
	}}
	w.Create(bootstrap, template, set)
	w.Await(set, "to have two ready Machines", func() bool {
		return set.Status.ReadyReplicas != nil && *set.Status.ReadyReplicas == 2
	})

	w.Await(template, "to give its size", func() bool {
		memory, _, _ := unstructured.NestedString(template.Object, "status", "capacity", "memory")
		return memory == "16Gi"
	})

	var twins clusterv1.MachineList
	must(t, w.Client.List(t.Context(), &twins, client.InNamespace(w.twinNamespace),
		client.HasLabels{clusterv1.MachineSetNameLabel}))
	for _, object := range []client.Object{template,
		infraObject("AWSMachine", w.twinNamespace, twins.Items[0].Spec.InfrastructureRef.Name)} {
		err := w.patch(
			object,
			`{"spec": {"instanceType": "m6i.large", "template": {"spec": {"instanceType": "m6i.large"}}}}`,
		)
		if !immutable.MatchString(fmt.Sprint(err)) {
			t.Errorf("an edit to %s: got %v, want the provider's refusal", object.GetName(), err)
		}
	}

	w.Delete(set)
	w.AwaitGone(set)
	for _, i := range w.Instances() {
		w.AwaitGone(harness.Node(i.NodeName))
	}
	if all, live := len(w.Instances()), len(w.LiveInstances()); all != 2 || live != 0 {
		t.Errorf("%d instances were launched and %d are left, want 2 and none", all, live)
	}
}
