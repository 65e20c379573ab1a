package e2e

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// If the cache and the API server explained a missing CRD differently, every pass would ask the API server again.
func TestMirroringFollowsClusterAPIsCRDs(t *testing.T) {
	w := newPrivateWorld(t)
	const core, infra = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
	crds := []*apiextensionsv1.CustomResourceDefinition{
		anyObjectCRD(core, "Cluster"), anyObjectCRD(core, "Machine"), anyObjectCRD(core, "MachineSet"),
		anyObjectCRD(infra, "AWSCluster"), anyObjectCRD(infra, "AWSMachine"), anyObjectCRD(infra, "AWSMachineTemplate"),
	}
	w.StartMuster("--cluster-api", w.AsAdministrator())
	m := w.Machine(cloudsim.AWS, "theirs")
	m.Spec.AuthoritativeAPI = authority.ClusterAPI
	w.Create(m)
	w.awaitReason(m, conditions.ClusterAPINotInstalled)

	for _, crd := range crds {
		w.Create(crd)
	}
	w.awaitReason(m, conditions.ClusterMissing)

	for _, crd := range crds {
		w.Delete(crd)
	}
	w.awaitReason(m, conditions.ClusterAPINotInstalled)
}

// anyObjectCRD returns a CRD for one of Cluster API's kinds, without its schema.
func anyObjectCRD(group, kind string) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Scope: apiextensionsv1.NamespaceScoped,
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1beta2", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
						Type:                   "object",
						XPreserveUnknownFields: new(true),
					},
				},
			}},
		},
	}
}
