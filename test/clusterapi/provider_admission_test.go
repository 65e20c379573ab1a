//go:build clusterapi

package clusterapi

import "github.com/muster/muster/internal/sandbox/manifest"

// providerAdmission refuses the edits that the real provider's webhooks refuse, and adds their defaults.
const providerAdmission = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: aws-provider}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [infrastructure.cluster.x-k8s.io]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [awsmachines, awsmachinetemplates]
  validations:
  - message: spec cannot be modified
    expression: >-
      [dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
        field in ["providerID", "instanceID", "additionalTags", "additionalSecurityGroups"] ||
        field in dyn(object.spec) && field in dyn(oldObject.spec) &&
        dyn(object.spec)[field] == dyn(oldObject.spec)[field]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: aws-provider}
spec: {policyName: aws-provider, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: aws-provider}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - apiGroups: [infrastructure.cluster.x-k8s.io]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [awsmachines]
  matchConditions:
  - {name: unset, expression: "!has(object.spec.cloudInit)"}
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: "add", path: "/spec/cloudInit",
          value: has(object.spec.ignition) ? {} : {"secureSecretsBackend": "secrets-manager"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: aws-provider}
spec: {policyName: aws-provider}
`

func (w *world) installStandIn() {
	objects, err := manifest.Decode([]byte(providerAdmission))
	must(w.t, err)
	for _, object := range objects {
		w.Create(object)
	}
}
