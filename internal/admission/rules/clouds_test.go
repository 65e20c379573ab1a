package rules_test

import (
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/muster/muster/internal/admission/rules"
)

// A rule is a change to a cloud's example, and all that it draws: fields, with ? before a warning.
type rule struct{ change, findings string }

func checkRules(t *testing.T, name string, cases []rule) {
	t.Helper()
	for _, r := range append(cases, rule{},
		rule{`colour: blue`, "?colour"},
		rule{`apiVersion: example.com/v1`, "?apiVersion"},
		rule{`credentialsSecret: {name: missing}`, "?credentialsSecret"},
		rule{`userDataSecret: {name: missing}`, "?userDataSecret"},
	) {
		t.Run(r.findings, func(t *testing.T) {
			var want []string
			for field := range strings.FieldsSeq(r.findings) {
				if field, warns := strings.CutPrefix(field, "?"); warns {
					want = append(want, "warning "+inSet+field)
				} else {
					want = append(want, "error "+inSet+field)
				}
			}
			wantPaths(t, plain().Validate(rules.MachineSet, example(t, name, template(r.change)), nil), want...)
		})
	}
}

func TestAWS(t *testing.T) {
	const host, dedicated = `placement: {tenancy: host, host: `, "placement.host.dedicatedHost"
	checkRules(t, "aws", []rule{
		{`apiVersion: awsproviderconfig.openshift.io/v1beta1`, ""},
		{`ami: {id: null, filters: [{name: owner-id, values: ["1"]}]}`, ""},
		{`ami: null, instanceType: null, deviceIndex: 1, subnet: null`, "instanceType ami deviceIndex ?subnet"},
		{`instanceType: 5, userDataSecret: null`, "instanceType"},
		{`placement: {region: null}`, "placement.region"},
		{`placement: {availabilityZone: eu-west-1a}`, "?placement.availabilityZone"},
		{`placement: {availabilityZone: eu-west-1a}, subnet: {id: subnet-1, filters: null}`,
			"?placement.availabilityZone"},
		{`iamInstanceProfile: null`, "?iamInstanceProfile"},
		{`capacityReservationId: cr-0123456789abcdef0`, ""},
		{`capacityReservationId: cr-1`, "capacityReservationId"},
		{`capacityReservationId: mine`, "capacityReservationId"},
		{`cpuOptions: {}`, "cpuOptions"},
		{`placementGroupName: a, placementGroupPartition: 0`, "placementGroupPartition"},
		{`blockDevices: [{ebs: {volumeType: gp2, throughputMib: 250}}]`, "blockDevices[0].ebs.throughputMib"},
		{`blockDevices: [{ebs: {volumeType: gp3, throughputMib: 0}}]`, "blockDevices[0].ebs.throughputMib"},
		{host + `{affinity: DedicatedHost, dedicatedHost: {id: h-0123abcd}}}`, ""},
		{host + `{affinity: DedicatedHost, dedicatedHost: {id: h-1}}}`, dedicated + ".id"},
		{host + `{dedicatedHost: {id: h-0123abcd}}}`, "placement.host.affinity"},
		{host + `{affinity: AnyAvailable, dedicatedHost: {allocationStrategy: Dynamic}}}`, "placement.host.affinity"},
		{host + `{affinity: DedicatedHost, dedicatedHost: {allocationStrategy: Dynamic, dynamicHostAllocation: {}}}}`,
			dedicated + ".dynamicHostAllocation.tags"},
	})
	for _, label := range []string{"role", "type"} {
		master := `spec: {template: {metadata: {labels: {machine.openshift.io/cluster-api-machine-` + label +
			`: master}}}}`
		found := offline.Lint(rules.MachineSet, example(t, "aws", master, template(`placement: {tenancy: host}`)))
		wantPaths(t, found, "error "+inSet+"placement.tenancy")
	}
}

func TestAzure(t *testing.T) {
	checkRules(t, "azure", []rule{
		{`vmSize: null, subnet: null, natRule: -1`, "vmSize subnet natRule"},
		{`dataDisks: [{nameSuffix: a, lun: 64}]`,
			"dataDisks[0].diskSizeGB dataDisks[0].lun dataDisks[0].deletionPolicy"},
		{`image: {resourceID: /resourceGroups/a, offer: null, sku: null, version: null}`,
			"image.resourceID ?image.publisher"},
		{`osDisk: {diskSizeGB: null}`, "osDisk.diskSizeGB"},
		{`osDisk: {diskSettings: {ephemeralStorageLocation: Local}}`, "osDisk.cachingType"},
		{`osDisk: {diskSettings: {ephemeralStorageLocation: Local}, cachingType: ReadOnly}`, ""},
		{`diagnostics: {boot: {storageAccountType: AzureManaged, customerManaged: {}}}`,
			"diagnostics.boot.customerManaged"},
		{`osDisk: {osType: Windows}`, "osDisk.osType"}, // Its Machines' names would be too long.
		{`spotVMOptions: {}`, ""},
	})
	government := openShift("Azure")
	government.Cluster.Platform.Status.Azure = &configv1.AzurePlatformStatus{CloudName: configv1.AzureUSGovernmentCloud}
	wantPaths(t, government.Lint(rules.MachineSet, example(t, "azure", template(`spotVMOptions: {}`))),
		"warning "+inSet+"spotVMOptions")
}

func TestGCP(t *testing.T) {
	checkRules(t, "gcp", []rule{
		{`zone: null, tags: [Big], restartPolicy: Often`, "zone tags[0] restartPolicy"},
		{`region: null`, "region"},
		{`region: europe-west1`, "?region"},
		{`networkInterfaces: [{network: a}, {subnetwork: b}, null]`,
			"networkInterfaces[2] networkInterfaces[0].subnetwork networkInterfaces[1].network"},
		{`disks: [{boot: true, image: a, sizeGb: 15, type: pd-sdd}, null]`, "disks[1] disks[0].sizeGb disks[0].type"},
		{`serviceAccounts: null`, "?serviceAccounts"},
		{`serviceAccounts: [{email: a}]`, "serviceAccounts[0].scopes"},
		{`confidentialCompute: Enabled`, "machineType onHostMaintenance"},
		{`confidentialCompute: IntelTrustedDomainExtensions, machineType: c3-standard-4, onHostMaintenance: Terminate`,
			""},
		{`machineType: a2-highgpu-1g, onHostMaintenance: Migrate`, "onHostMaintenance"},
		{`gpus: [{type: nvidia-tesla-a100}]`, "gpus[0].type"},
		{`shieldedInstanceConfig: {virtualizedTrustedPlatformModule: Disabled}`,
			"shieldedInstanceConfig.integrityMonitoring"},
	})
	wantPaths(t, offline.Lint(rules.MachineSet, example(t, "gcp", `metadata: {name: a.b}`)), "error metadata.name")
}
