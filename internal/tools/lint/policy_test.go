package lint

import (
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/muster/muster/internal/cloud"
)

const policyHead = "apiVersion: muster.dev/v1alpha1\nkind: MachineSetPolicy\nmetadata: {name: a}\n"

func TestPolicies(t *testing.T) {
	const head = policyHead
	for manifest, want := range map[string]string{
		head + "spec: {rollout: {maxSurge: 0, maxUnavailable: 25%}, zones: [{name: '1'}], replaceFailed: true}\nstatus: {desired: 1}": "Errors: 0, warnings: 0",
		head + "spec: {rollout: {replaceOnNewImage: true}}":                                                                           "Errors: 0, warnings: 0",
		head + "spec: {rollout: {replaceOnNewImages: true}}":                                                                          "did you mean replaceOnNewImage",
		head + "spec: {replaceFaild: true}":                                                                                           "replaceFailed",
		head + "spec: {zones: [{name: 1}]}":                                                                                           "put it in quotes",
		head + "spec: {zones: [{name: a}, {name: a}]}":                                                                                "used by an earlier item",
		head + "spec: {rollout: {maxSurge: 0}}":                                                                                       "must not be zero",
		head + "spec: {rollout: {maxUnavailable: -1}}":                                                                                "not a count",
		head + "spec: {rollout: {maxSurge: '2'}}":                                                                                     "not a count",
		head + "spec: {rollout: {progressDeadlineSeconds: 0}}":                                                                        "greater than or equal to 1",
		head + "spec: {rollout: {maxSurge: 3000000000}}":                                                                              "whole number of 32 bits",
		head + "spec: {zones: [{name: a}, b]}":                                                                                        "want an object, got a string",
		head + "spec: {zones: [null]}":                                                                                                "is an empty item",
		strings.Replace(head, "muster.dev", "machine.openshift.io", 1):                                                                "want muster.dev/v1alpha1",
	} {
		if r := run(t, manifest, "-"); r.Checked != 1 || len(r.Findings) > 1 || !strings.Contains(r.Text(), want) {
			t.Errorf("%s\ngave %s", manifest, r.Text())
		}
	}
}

func TestFieldsThatTheControllerWouldIgnore(t *testing.T) {
	for spec, want := range map[string]string{
		"rollout: {maxAge: 20m}":                               "Errors: 0, warnings: 0",
		"rollout: {maxAge: 19m}":                               "spec.rollout.maxAge: must be at least 20m",
		"rollout: {maxAge: 1h, progressDeadlineSeconds: 3600}": "must be at least 2h",
		"fallback: {onDemand: true, returnAfter: 1m}":          "spec.fallback.returnAfter: must be at least",
		"keepFailed: {for: 0s}":                                "spec.keepFailed.for: must be longer than zero",
		"keepFailed: {}":                                       "Errors: 0, warnings: 0",
		"rollout: {maxAge: 30 days}":                           "such as 30d",
	} {
		if r := run(t, policyHead+"spec: {"+spec+"}", "-"); len(r.Findings) > 1 || !strings.Contains(r.Text(), want) {
			t.Errorf("%s\ngave %s", spec, r.Text())
		}
	}
}

// Lint does not evaluate CEL, so a rule that is added to a CRD must be repeated in it.
func TestEveryCELRuleIsRepeated(t *testing.T) {
	breaches := map[string][]string{
		"spec.maxDisrupted":           {"maxDisrupted: 100001"},
		"spec.rollout":                {"rollout: {maxSurge: 0%}"},
		"spec.rollout.maxSurge":       {"rollout: {maxSurge: 100001}"},
		"spec.rollout.maxUnavailable": {"rollout: {maxUnavailable: 05%}"},
		"spec.fallback":               {"fallback: {instanceTypes: []}", "fallback: {onDemand: false, maxOnDemand: 1}"},
		"spec.fallback.instanceTypes": {"fallback: {instanceTypes: [a, b, a]}"},
		"spec.fallback.maxOnDemand":   {"fallback: {onDemand: true, maxOnDemand: half}"},
		"spec.zones":                  {"zones: [{name: a, evacuate: true}]"},
	}
	crds, err := crdSchemas()
	if err != nil {
		t.Fatal(err)
	}
	var visit func(head, path string, s schema.Structural)
	visit = func(head, path string, s schema.Structural) {
		if len(s.XValidations) != len(breaches[path]) {
			t.Errorf("%s has %d rules, and the breaches %q", path, len(s.XValidations), breaches[path])
		}
		for _, breach := range breaches[path] {
			r := run(t, head+"spec: {"+breach+"}", "-")
			if r.Count(cloud.SeverityError) != 1 || !strings.HasPrefix(r.Findings[0].Path, path) {
				t.Errorf("%s gave %s", breach, r.Text())
			}
		}
		for name, field := range s.Properties {
			visit(head, path+"."+name, field)
		}
		if s.Items != nil {
			visit(head, path+"[0]", *s.Items)
		}
	}
	visit(policyHead, "spec", crds[policyKind].Properties["spec"])
	visit(budgetHead, "spec", crds[budgetKind].Properties["spec"])
}

func TestFolderOfExamplesIncludesThePolicy(t *testing.T) {
	all, policy := run(t, "", "../../../examples"), run(t, "", "../../../examples/policy.yaml")
	others := run(t, "", "../../../examples/aws.yaml", "../../../examples/azure.yaml", "../../../examples/gcp.yaml",
		"../../../examples/healthcheck.yaml")
	if len(policy.Findings) > 0 || all.Checked < others.Checked+1 {
		t.Error(all.Text())
	}
}
