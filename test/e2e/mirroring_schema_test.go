package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// upstreamCRD reads a CRD and keeps only its stored version, because nothing here converts to the others.
func (w world) upstreamCRD(path ...string) *apiextensionsv1.CustomResourceDefinition {
	w.t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	w.must(err)
	crd := &apiextensionsv1.CustomResourceDefinition{}
	w.must(yaml.Unmarshal(text, crd))
	crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions,
		func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
	return crd
}

func TestAFieldThatTheProvidersCRDLacksBlocksOnlyItsMachine(t *testing.T) {
	core := pinnedModule(t, "sigs.k8s.io/cluster-api@v1.14.2", "h1:o3GFNaeNFAOEEMpDPfhCK+2CjmV6gtQ8yLEcUwCg7bA=")
	provider := pinnedModule(t, "sigs.k8s.io/cluster-api-provider-aws/v2@v2.12.1",
		"h1:Qt4c7roIXEpe0wtTocE2tIWgShhcCSuLwQGgIiUFSZo=")
	w := newPrivateWorld(t)
	const coreGroup, infraGroup, twins = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io", "openshift-cluster-api"
	for _, resource := range []string{"machines", "machinesets"} {
		w.Create(w.upstreamCRD(core, "core/config/crd/bases", coreGroup+"_"+resource+".yaml"))
	}
	for _, resource := range []string{"awsmachines", "awsmachinetemplates"} {
		crd := w.upstreamCRD(provider, "config/crd/bases", infraGroup+"_"+resource+".yaml")
		delete(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties, "placementGroupName")
		w.Create(crd)
	}
	w.Create(anyObjectCRD(coreGroup, "Cluster"), anyObjectCRD(infraGroup, "AWSCluster"),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: twins}})
	for kind, group := range map[string]string{"Cluster": coreGroup, "AWSCluster": infraGroup} {
		cluster := &unstructured.Unstructured{}
		w.must(cluster.UnmarshalJSON([]byte(`{"apiVersion":"` + group + `/v1beta2","kind":"` + kind +
			`","metadata":{"namespace":"` + twins + `","name":"` + w.ClusterID + `"},"spec":{"region":"us-east-1"}}`)))
		w.Eventually(kind+" to be served", func() error { return w.Client.Create(t.Context(), cluster) })
	}

	set, grouped := w.MachineSet(cloudsim.AWS, "set", 1), w.Machine(cloudsim.AWS, "grouped")
	w.setKey(&grouped.Spec, "placementGroupName", `"near"`)
	w.Create(set)
	w.StartMuster("--cluster-api", w.AsAdministrator())
	plain := &w.AwaitRunning(1)[0]
	w.Create(grouped)
	w.awaitSaying(grouped, &grouped.Status.Conditions, conditions.Synchronized,
		conditions.FailedToUpdateCAPIInfraMachine, "placementGroupName")
	w.awaitSaying(plain, &plain.Status.Conditions, conditions.Synchronized, conditions.ResourceSynchronized)
	w.awaitSaying(set, &set.Status.Conditions, conditions.Synchronized, conditions.ResourceSynchronized)
}
