package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const remediationCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.remediation.example.com}
spec:
  group: remediation.example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// remediationGrant is what docs/reference/health-checks.md tells users to grant.
const remediationGrant = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-remediation}
rules:
  - {apiGroups: [remediation.example.com], resources: [reboottemplates], verbs: [get]}
  - {apiGroups: [remediation.example.com], resources: [reboots], verbs: [list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-remediation}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-remediation}
subjects: [{kind: ServiceAccount, name: muster, namespace: openshift-machine-api}]
`

func TestHealthCheckHandsAMachineToAnotherController(t *testing.T) {
	const apiVersion, available = "remediation.example.com/v1", machinev1.ExternalRemediationTemplateAvailable
	w := newWorld(t)
	object := func(kind, name string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": w.Namespace, "name": name},
		}}
	}
	w.StartMuster()
	m, check := w.Machine(cloudsim.AWS, "a"), w.healthCheck("all", 0)
	check.Spec.RemediationTemplate = &corev1.ObjectReference{APIVersion: apiVersion, Kind: "RebootTemplate",
		Name: "gently"}
	w.Create(check)
	w.awaitSaying(check, &check.Status.Conditions, available, machinev1.ExternalRemediationTemplateNotFound,
		"RebootTemplate")

	for _, kind := range []string{"Reboot", "RebootTemplate"} {
		w.createInTenant(fmt.Appendf(nil, remediationCRD, kind, strings.ToLower(kind)+"s"))
	}
	w.createInTenant([]byte(remediationGrant))
	template := object("RebootTemplate", "gently")
	template.Object["spec"] = map[string]any{"template": map[string]any{"spec": map[string]any{"how": "gently"}}}
	w.Eventually("the template's kind", func() error { return w.Client.Create(t.Context(), template) })
	w.running(m)
	w.awaitSaying(check, &check.Status.Conditions, available, "")

	w.setSick(m, corev1.ConditionTrue, time.Second)
	request := object("Reboot", m.Name)
	w.Await(request, "to be made from the template", func() bool {
		how, _, _ := unstructured.NestedString(request.Object, "spec", "how")
		return how == "gently" && request.GetOwnerReferences()[0].UID == m.UID
	})
	w.setSick(m, corev1.ConditionFalse, 0)
	w.AwaitGone(request)

	w.Update(check, func() {
		check.Spec.RemediationTemplate = nil
		metav1.SetMetaDataAnnotation(&check.ObjectMeta, healthrules.StrategyAnnotation, healthrules.BareMetalStrategy)
	})
	w.setSick(m, corev1.ConditionTrue, time.Second)
	w.awaitEvent(m, "ExternalAnnotationAdded")
	if w.Get(m); !metav1.HasAnnotation(m.ObjectMeta, healthrules.BareMetalAnnotation) || m.DeletionTimestamp != nil {
		t.Errorf("the Machine has annotations %v, and was deleted at %v", m.Annotations, m.DeletionTimestamp)
	}
}
