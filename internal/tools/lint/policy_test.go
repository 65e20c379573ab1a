package lint

import (
	"strings"
	"testing"
)

func TestPolicies(t *testing.T) {
	const head = "apiVersion: muster.dev/v1alpha1\nkind: MachineSetPolicy\nmetadata: {name: a}\n"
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

func TestFolderOfExamplesIncludesThePolicy(t *testing.T) {
	all, policy := run(t, "", "../../../examples"), run(t, "", "../../../examples/policy.yaml")
	others := run(t, "", "../../../examples/aws.yaml", "../../../examples/azure.yaml", "../../../examples/gcp.yaml",
		"../../../examples/healthcheck.yaml")
	if len(policy.Findings) > 0 || all.Checked < others.Checked+1 {
		t.Error(all.Text())
	}
}
