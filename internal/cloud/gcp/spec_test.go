package gcp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cloud"
)

func TestParseSummarisesTheSpec(t *testing.T) {
	w := newWorld(t)
	m := w.machine("master-0", "{targetPools: [api], region: europe-west1, metadata: {name: x}, colour: red}")
	m.Role, m.Place = "master", "us-central1-f"
	got, err := w.Provider.Parse(m)
	must(t, err)
	wantEqual(t, got, cloud.Spec{
		Credentials:    cloud.SecretRef{Namespace: m.Namespace, Name: "gcp-cloud-credentials"},
		Scope:          "sandbox-project",
		Place:          "us-central1-f",
		UserDataSecret: "worker-user-data",
		Memberships:    []string{"targetPools/api", "instanceGroups/sandbox-master-us-central1-f"},
		Warnings: []string{
			"providerSpec.value.colour: unknown field",
			"providerSpec.value.region: has no effect, because zone us-central1-a is in us-central1",
			"providerSpec.value.metadata: has no effect: an instance's own are labels and gcpMetadata",
		},
	})

	got, err = w.Provider.Parse(w.machine("worker-a",
		"{projectID: null, region: null, credentialsSecret: null, userDataSecret: null}"))
	must(t, err)
	wantEqual(t, got, cloud.Spec{Place: zone})
}

func TestParseNamesTheField(t *testing.T) {
	w := newWorld(t)
	many := func(n int, format string) string {
		var items []string
		for i := range n {
			items = append(items, fmt.Sprintf(format, i))
		}
		return strings.Join(items, ", ")
	}
	for _, c := range [][2]string{
		{"zone", "zone: null"},
		{"zone", "zone: ../regions"},
		{"machineType", "machineType: null"},
		{"projectID", "projectID: My Project"},
		{"disks", "disks: []"},
		{"disks", "disks: [{boot: true, image: a}, {boot: true, image: b}]"},
		{"disks[0]", "disks: [null]"},
		{"disks[0].boot", "disks: [{image: a}]"},
		{"disks[0].image", "disks: [{boot: true}]"},
		{"disks[0].image", "disks: [{boot: true, image: a/b}]"},
		{"disks[0].sizeGb", "disks: [{boot: true, image: a, sizeGb: -1}]"},
		{"disks[0].labels", "disks: [{boot: true, image: a, labels: {A: b}}]"},
		{"disks[0].encryptionKey.kmsKey.keyRing",
			"disks: [{boot: true, image: a, encryptionKey: {kmsKey: {name: k}}}]"},
		{"disks[0].encryptionKey.kmsKeyServiceAccount",
			"disks: [{boot: true, image: a, encryptionKey: {kmsKeyServiceAccount: k}}]"},
		{"networkInterfaces", "networkInterfaces: null"},
		{"networkInterfaces[0]", "networkInterfaces: [null]"},
		{"networkInterfaces[0].subnetwork", "networkInterfaces: [{subnetwork: regions/r/subnetworks/s}]"},
		{"labels", "labels: {team: Big Data}"},
		{"labels", "labels: {muster-owner: me}"},
		{"labels", "labels: {" + many(62, "k%d: v") + "}"},
		{"gcpMetadata[0]", "gcpMetadata: [null]"},
		{"gcpMetadata[1].key", "gcpMetadata: [{key: a}, {key: a}]"},
		{"serviceAccounts", "serviceAccounts: [{email: a}, {email: b}]"},
		{"serviceAccounts[0].email", "serviceAccounts: [{scopes: [a]}]"},
		{"tags[0]", "tags: [Worker]"},
		{"targetPools[1]", `targetPools: [a, ""]`},
		{"gpus", "gpus: [{type: a}, {type: b}]"},
		{"gpus", "{machineType: a2-highgpu-1g, gpus: [{type: a}]}"},
		{"gpus[0].type", "gpus: [{count: 1}]"},
		{"onHostMaintenance", "{gpus: [{type: a}], onHostMaintenance: Migrate}"},
		{"onHostMaintenance", "{confidentialCompute: Enabled, onHostMaintenance: Migrate}"},
		{"provisioningModel", "provisioningModel: Standard"},
		{"provisioningModel", "{provisioningModel: Spot, preemptible: true}"},
		{"restartPolicy", "{preemptible: true, restartPolicy: Always}"},
		{"confidentialCompute", "confidentialCompute: SEV"},
		{"shieldedInstanceConfig.integrityMonitoring",
			"shieldedInstanceConfig: {integrityMonitoring: Enabled, virtualizedTrustedPlatformModule: Disabled}"},
		{"resourceManagerTags", "resourceManagerTags: [" + many(51, "{parentID: p, key: k%d, value: v}") + "]"},
		{"resourceManagerTags[0].value", "resourceManagerTags: [{parentID: p, key: k}]"},
	} {
		t.Run(c[0], func(t *testing.T) {
			_, err := w.Provider.Parse(w.machine("worker-a", c[1]))
			wantError(t, err, cloud.Invalid, "providerSpec.value."+c[0]+": ")
		})
	}

	_, err := w.Provider.Parse(w.machine("worker.a", ""))
	wantError(t, err, cloud.Invalid, "metadata.name")
	m := w.machine("worker-a", "")
	m.ClusterID = "My.Cluster"
	_, err = w.Provider.Parse(m)
	wantError(t, err, cloud.Invalid, "cluster ID")
}

func TestWhatTheCloudRejectsNamesTheField(t *testing.T) {
	for field, fields := range map[string]string{
		"projectID":                       "projectID: missing-project",
		"zone":                            "zone: us-missing1-a",
		"machineType":                     "machineType: missing-4",
		"disks[0].image":                  "disks: [{boot: true, image: missing}]",
		"disks[1].image":                  "disks: [{boot: true, image: a}, {image: global/images/family/missing}]",
		"disks[0].type":                   "disks: [{boot: true, image: a, type: pd-missing}]",
		"disks[0].sizeGb":                 "disks: [{boot: true, image: a, sizeGb: 5}]",
		"networkInterfaces[0].network":    "networkInterfaces: [{network: missing}]",
		"networkInterfaces[1].subnetwork": "networkInterfaces: [{network: a}, {subnetwork: missing}]",
		"gpus":                            "{machineType: n1-standard-4, gpus: [{type: nvidia-missing}]}",
		"onHostMaintenance":               "{machineType: a2-highgpu-1g, onHostMaintenance: Migrate}",
		"confidentialCompute":             "confidentialCompute: IntelTrustedDomainExtensions",
		"shieldedInstanceConfig":          "{disks: [{boot: true, image: old-bios}], shieldedInstanceConfig: {secureBoot: Enabled}}",
	} {
		t.Run(field, func(t *testing.T) {
			w := newWorld(t)
			_, err := w.launch(w.machine("worker-a", fields), userData)
			wantError(t, err, cloud.Invalid, "providerSpec.value."+field+": ")
		})
	}
}

// The cloud does not tell a missing tag or key from a missing permission.
func TestWhatAPermissionWouldCureIsNotInvalid(t *testing.T) {
	w := newWorld(t)
	for _, fields := range []string{
		"resourceManagerTags: [{parentID: p, key: env, value: missing}]",
		"disks: [{boot: true, image: a, encryptionKey: {kmsKey: {name: missing, keyRing: r, location: global}}}]",
	} {
		_, err := w.launch(w.machine("worker-a", fields), userData)
		wantError(t, err, cloud.Unauthorised, "missing")
	}
}
