package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/preflight"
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

func TestMirroringRefusesWhatItCannotWorkUnder(t *testing.T) {
	w := newPrivateWorld(t)
	const core = "cluster.x-k8s.io"
	awaitFinding := func(mentions ...string) {
		t.Helper()
		w.Eventually(fmt.Sprintf("a finding that mentions %q", mentions), func() error {
			report := w.preflight("--cluster-api")
			if !slices.ContainsFunc(report.Findings, func(f preflight.Finding) bool {
				return f.Check == preflight.ClusterAPIUnusable && containsAll(f.Message, mentions)
			}) {
				return errors.New(report.Text())
			}
			return nil
		})
		w.cliSaid(w.clusterAPIRefusal(), mentions...)
	}
	muster := w.StartMuster("--cluster-api", w.AsAdministrator())
	m := w.Machine(cloudsim.AWS, "theirs")
	m.Spec.AuthoritativeAPI = authority.ClusterAPI
	w.Create(m)
	w.awaitReason(m, conditions.ClusterAPINotInstalled)

	// As in Cluster API 1.11, a Machine has no taints.
	anything := apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	crd := anyObjectCRD(core, "Machine")
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties = map[string]apiextensionsv1.JSONSchemaProps{
		"spec": {Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"deletion": anything}},
	}
	w.Create(crd)
	w.awaitReason(m, conditions.ClusterAPIUnreadable, "lacks spec.taints")
	muster.Stop()
	awaitFinding("Machine.cluster.x-k8s.io lacks spec.taints")

	w.Delete(crd)
	w.AwaitGone(crd)
	crd = anyObjectCRD(core, "Machine")
	crd.Spec.Versions[0].Name = "v1beta1"
	w.Create(crd)
	awaitFinding("only v1beta1, and not v1beta2")

	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "openshift-cluster-api", Name: "machine-api-migration-leader"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("sync"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro()),
		},
	}
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: lease.Namespace}}, lease)
	w.cliSaid(w.clusterAPIRefusal(), "sync holds the Lease")
	w.Update(lease, func() { lease.Spec.RenewTime.Time = time.Now().Add(-time.Hour) })
	if said := w.clusterAPIRefusal(); strings.Contains(said, "Lease") {
		t.Errorf("a Lease that has lapsed is an obstacle: %s", said)
	}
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
