package deploy_test

import (
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster/muster/deploy"
)

func TestThePolicySchemaRefusesWhatCannotWork(t *testing.T) {
	admit := policyAdmission(t)
	for spec, want := range map[string]string{
		`{}`:            "",
		`{rollout: {}}`: "",
		`{rollout: {maxSurge: 0, maxUnavailable: 25%}}`:                   "",
		`{fallback: {instanceTypes: [m6i.large, Standard_D4s_v3]}}`:       "",
		`{fallback: {onDemand: true}, zones: [{name: "1"}, {name: "2"}]}`: "",
		`{rollout: {maxSurge: 0}}`:                                        "must not both be zero",
		`{rollout: {maxSurge: 0%, maxUnavailable: 0}}`:                    "must not both be zero",
		`{rollout: {maxSurge: -1}}`:                                       "must be a count",
		`{rollout: {maxSurge: "2"}}`:                                      "must be a count",
		`{rollout: {maxUnavailable: 101%}}`:                               "must be a count",
		`{fallback: {}}`:                                                  "must give instanceTypes or onDemand",
		`{fallback: {instanceTypes: [a, b, a]}}`:                          "must not name a type twice",
		`{fallback: {instanceTypes: [""]}}`:                               "should match",
		`{fallback: {onDemand: true, maxOnDemand: 20%}}`:                  "",
		`{fallback: {instanceTypes: [a], maxOnDemand: 2}}`:                "maxOnDemand needs onDemand",
		`{zones: []}`: "",
		`{zones: [{name: a, evacuate: true}, {name: b}]}`:               "",
		`{zones: [{name: a, evacuate: true}]}`:                          "must not evacuate every zone",
		`{zones: [{subnet: a}]}`:                                        "Required",
		`{zones: [{name: a, subnet: one}, {name: a, subnet: another}]}`: "Duplicate",
	} {
		if got := admit(spec); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

// policyAdmission judges the CRD as the API server would, and returns its judgement of a spec.
func policyAdmission(t *testing.T) func(spec string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ours := documents[crd](t, deploy.MusterCRDs())[0]
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&ours)
	var stored apiextensions.CustomResourceDefinition
	must(apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&ours, &stored,
		nil))
	must(crdvalidation.ValidateCustomResourceDefinition(t.Context(), &stored).ToAggregate())
	structural, err := schema.NewStructural(stored.Spec.Validation.OpenAPIV3Schema)
	must(err)
	validator, _, err := validation.NewSchemaValidator(stored.Spec.Validation.OpenAPIV3Schema)
	must(err)
	const budget = 1_000_000
	rules := cel.NewValidator(structural, true, budget)

	return func(spec string) string {
		var object map[string]any
		must(yaml.Unmarshal([]byte("spec: "+spec), &object))
		defaulting.Default(object, structural)
		errs, _ := rules.Validate(t.Context(), nil, structural, object, nil, budget)
		errs = append(errs, validation.ValidateCustomResource(nil, object, validator)...)
		if errs = append(errs, listtype.ValidateListSetsAndMaps(nil, structural, object)...); len(errs) > 0 {
			return errs.ToAggregate().Error()
		}
		return ""
	}
}
