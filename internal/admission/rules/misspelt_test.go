package rules_test

import (
	"bytes"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/muster/muster/internal/admission/rules"
)

func TestADefaultNeverStandsInForAMisspeltField(t *testing.T) {
	platforms := map[string]configv1.PlatformType{"aws": "AWS", "azure": "Azure", "gcp": "GCP"}
	for _, c := range []struct{ cloud, fields, wrote, meant string }{
		{"aws", `instanceType: null, instancetyp: m6i.xlarge`, "instancetyp", "instanceType"},
		{"aws", `instanceType: "", instance_type: m6i.xlarge`, "instance_type", "instanceType"},
		{"aws", `instanceType: null, vmSize: m6i.xlarge`, "vmSize", "instanceType"},
		{"aws", `instanceType: null, placement: {instanceType: m6i.xlarge}`, "placement.instanceType", "instanceType"},
		{"aws", `placement: {region: null, regoin: us-east-2}`, "placement.regoin", "placement.region"},
		{"aws", `placement: {region: null}, region: us-east-2`, "region", "placement.region"},
		{"aws", `placement: null, placment: {region: us-east-2}`, "placment", "placement"},
		{"aws", `credentialsSecret: null, credentialSecret: {name: mine}`, "credentialSecret", "credentialsSecret"},
		{"aws", `credentialsSecret: null, credentials: mine`, "credentials", "credentialsSecret"},
		{"aws", `userDataSecret: {name: null, naem: mine}`, "userDataSecret.naem", "userDataSecret.name"},

		{"azure", `vmSize: null, vmSise: big`, "vmSise", "vmSize"},
		{"azure", `vnet: null, subnet: null, vnett: mine`, "vnett", "vnet"},
		{"azure", `image: null, imgae: {resourceID: mine}`, "imgae", "image"},
		{"azure", `image: {publisher: null, offer: null, sku: null, version: null, resourceID: null, resorceID: mine}`,
			"image.resorceID", "image.resourceID"},
		{"azure", `image: null, securityProfil: {settings: {}}`, "securityProfil", "securityProfile"},
		{"azure", `credentialsSecret: {namespace: null, namespce: other}`, "credentialsSecret.namespce",
			"credentialsSecret.namespace"},
		{"azure", `location: null, locaton: westus`, "locaton", "location"},

		{"gcp", `machineType: null, machinType: big`, "machinType", "machineType"},
		{"gcp", `disks: null, disk: [{boot: true, image: mine}]`, "disk", "disks"},
		{"gcp", `disks: [{boot: true, type: pd-ssd, imag: mine}]`, "disks[0].imag", "disks[0].image"},
		{"gcp", `disks: [{boot: true, type: pd-ssd, sourceImage: mine}]`, "disks[0].sourceImage", "disks[0].image"},
		{"gcp", `disks: [{boot: true, type: pd-ssd}], image: mine`, "image", "disks[0].image"},
		{"gcp", `disks: [{boot: true, type: pd-ssd, image: mine}, {tpye: pd-ssd}]`, "disks[1].tpye", "disks[1].type"},
		{"gcp", `networkInterfaces: null, networkInterface: [{network: mine}]`, "networkInterface",
			"networkInterfaces"},
		{"gcp", `gpus: [{type: t4, cuont: 4}]`, "gpus[0].cuont", "gpus[0].count"},
		{"gcp", `tags: null, tag: [mine]`, "tag", "tags"},
		{"gcp", `projectID: null, project: mine`, "project", "projectID"},
	} {
		given := example(t, c.cloud, template(c.fields))
		for where, r := range map[string]rules.Rules{
			"offline": offline, "Kubernetes": plain(), "no Secrets": withoutSecrets(plain()),
			"OpenShift": openShift(platforms[c.cloud]),
		} {
			if got := r.Default(rules.MachineSet, given); !bytes.Equal(got, given) {
				t.Errorf("%s, %s: defaulted to %s", c.fields, where, got)
			}
			found := r.Lint(rules.MachineSet, given)
			if len(found) != 1 || found.Err() == nil || found[0].Path != inSet+c.wrote ||
				!strings.Contains(found[0].Message, "did you mean "+c.meant+"?") {
				t.Errorf("%s, %s: got %q", c.fields, where, found)
			}
		}
	}
}

func TestAStrayFieldThatDisplacesNothingIsOnlyAWarning(t *testing.T) {
	for fields, stray := range map[string]string{
		`instancetyp: m6i.xlarge`:          "instancetyp",
		`instanceType: null, colour: blue`: "colour",
		`instanceType: null, keyNam: 5`:    "keyNam",
	} {
		wantPaths(t, plain().Lint(rules.MachineSet, example(t, "aws", template(fields))), "warning "+inSet+stray)
	}
}
