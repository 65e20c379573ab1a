package providers

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
	"github.com/muster/muster/test/conformance"
)

var bases = map[string]string{
	"aws": `{kind: AWSMachineProviderConfig, instanceType: m5.large, ami: {id: ami-1}, future: {big: 9007199254740993},
  placement: {region: us-east-1, availabilityZone: us-east-1a}}`,
	"azure": `{kind: AzureMachineProviderSpec, vmSize: Standard_D4s_v3, location: eastus, vnet: v, subnet: s, future: {big: 9007199254740993},
  image: {resourceID: /resourceGroups/g/i}, osDisk: {diskSizeGB: 128}}`,
	"gcp": `{kind: GCPMachineProviderSpec, machineType: n2-standard-4, region: us-central1, zone: us-central1-a, future: {big: 9007199254740993},
  disks: [{boot: true, image: i}], networkInterfaces: [{network: net, subnetwork: s}]}`,
}

func varier(name string) cloud.Varier {
	return All(func(string) string { return "" }).Named(name).(cloud.Varier)
}

// machine returns a cloud's base spec, with the top-level fields of a YAML flow mapping over it.
func machine(t *testing.T, name, fields string) cloud.Machine {
	t.Helper()
	spec := map[string]json.RawMessage{}
	for _, layer := range []string{bases[name], "{" + fields + "}"} {
		raw, err := yaml.YAMLToJSON([]byte(layer))
		if err == nil {
			err = json.Unmarshal(raw, &spec)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return cloud.Machine{Namespace: "ns", ClusterID: "c", ProviderSpec: json.RawMessage(sdkutil.Canonical(spec))}
}

func TestVaryChangesOnlyWhatItIsAskedTo(t *testing.T) {
	const zoneB = "placement: {region: us-east-1, availabilityZone: us-east-1b}, "
	for _, c := range []struct {
		cloud, from string
		variant     cloud.Variant
		to          string
	}{
		{"aws", "", cloud.Variant{InstanceType: "m6i.large", OnDemand: true}, "instanceType: m6i.large"},
		{"aws", "spotMarketOptions: {}, marketType: Spot, SpotMarketOptions: {}", cloud.Variant{OnDemand: true}, ""},
		{"aws", "", cloud.Variant{Zone: "us-east-1b"}, zoneB},
		{"aws", "subnet: {id: subnet-a}", cloud.Variant{Zone: "us-east-1a"}, "subnet: {id: subnet-a}"},
		{"aws", "subnet: {id: subnet-a}", cloud.Variant{Zone: "us-east-1b", Subnet: "subnet-b"},
			zoneB + "subnet: {id: subnet-b}"},
		{"aws", "subnet: {filters: [{name: 'tag:Name', values: ['private-*']}]}", cloud.Variant{Zone: "us-east-1b"},
			zoneB + "subnet: {filters: [{name: 'tag:Name', values: ['private-*']}]}"},
		{"aws", "subnet: {filters: [{name: availability-zone, values: [us-east-1a]}, {name: vpc-id, values: [vpc-1]}]}",
			cloud.Variant{Zone: "us-east-1b", Subnet: "subnet-private-b"},
			zoneB + "subnet: {filters: [{name: vpc-id, values: [vpc-1]}, {name: 'tag:Name', values: [subnet-private-b]}]}"},
		{"azure", "spotVMOptions: {maxPrice: '1'}", cloud.Variant{InstanceType: "big", Zone: "2", Subnet: "t",
			OnDemand: true}, "vmSize: big, zone: '2', subnet: t"},
		{"gcp", "", cloud.Variant{InstanceType: "e2-small", Zone: "us-central1-b", Subnet: "t"},
			"machineType: e2-small, zone: us-central1-b, networkInterfaces: [{network: net, subnetwork: t}]"},
		{"gcp", "preemptible: true, onHostMaintenance: Terminate, restartPolicy: Never", cloud.Variant{OnDemand: true},
			""},
		{"gcp", "provisioningModel: Spot, onHostMaintenance: Terminate, gpus: [{type: t4}]",
			cloud.Variant{OnDemand: true}, "onHostMaintenance: Terminate, gpus: [{type: t4}]"},
		{"gcp", "restartPolicy: Never", cloud.Variant{OnDemand: true}, "restartPolicy: Never"},
	} {
		got, err := varier(c.cloud).Vary(machine(t, c.cloud, c.from), c.variant)
		if want := machine(t, c.cloud, c.to).ProviderSpec; err != nil || !cloud.SameJSON(got, want) {
			t.Errorf("%s {%s} with %+v: %v\n got %s\nwant %s", c.cloud, c.from, c.variant, err, got, want)
		}
	}
}

func TestVariantThatCannotWorkNamesTheCause(t *testing.T) {
	zoneB := cloud.Variant{Zone: "us-east-1b"}
	for _, c := range []struct {
		cloud, from string
		variant     cloud.Variant
		want        string
	}{
		{"aws", "subnet: {id: subnet-a}", zoneB, "subnet.id: a subnet is in one zone, so zone us-east-1b needs"},
		{"aws", "subnet: {filters: [{name: 'tag:Name', values: [private-a]}]}", zoneB, "subnet.filters"},
		{"aws", "subnet: {filters: [{name: 'tag:Name', values: ['*-us-east-1a']}]}", zoneB, "subnet.filters"},
		{"aws", "", cloud.Variant{Zone: "eu-west-1a"}, `"eu-west-1a" is not a zone of us-east-1`},
		{"aws", "capacityReservationId: cr-1", zoneB, "one zone"},
		{"aws", "capacityReservationId: cr-1", cloud.Variant{InstanceType: "m6i.large"}, "one instance type"},
		{"aws", "instanceType: 7", zoneB, "instanceType: want string"},
		{"azure", "availabilitySet: s", cloud.Variant{Zone: "1"}, "availability set"},
		{"azure", "", cloud.Variant{Zone: "eastus-1"}, "numbers"},
		{"gcp", "", cloud.Variant{Zone: "us-east1-b"}, "not a zone of us-central1"},
		{"gcp", "machineType: n2d-standard-4, confidentialCompute: Enabled", cloud.Variant{InstanceType: "e2-small"},
			"confidentialCompute"},
	} {
		_, err := varier(c.cloud).Vary(machine(t, c.cloud, c.from), c.variant)
		if err == nil || cloud.Classify(err).Class != cloud.Invalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s {%s} with %+v: got %v, want %q", c.cloud, c.from, c.variant, err, c.want)
		}
	}
}

// Within a group the specs launch the same thing, and no two groups do.
var spellings = map[string][][]string{
	"aws": {
		{
			"",
			"apiVersion: awsproviderconfig.openshift.io/v1beta1, metadata: {creationTimestamp: null}, kind: null, future: null",
			"tags: [], keyName: '', deviceIndex: 0, subnet: {id: ''}, iamInstanceProfile: {}, userDataSecret: {}, spotMarketOptions: null",
			"marketType: OnDemand, networkInterfaceType: ENA, cpuOptions: {confidentialCompute: Disabled}, credentialsSecret: {name: aws-cloud-credentials}",
			"placement: {region: us-east-1, availabilityZone: us-east-1a, tenancy: default}, tags: [{name: kubernetes.io/cluster/c, value: owned}]",
		},
		{"spotMarketOptions: {}", "marketType: Spot", "SpotMarketOptions: {maxPrice: ''}"},
		{"spotMarketOptions: {maxPrice: '0.10'}", "spotMarketOptions: {maxPrice: '.1'}"},
		{"securityGroups: [{id: sg-1}, {id: sg-2}]", "securityGroups: [{id: sg-2}, {id: sg-1, arn: null}]"},
		{"tags: [{name: a, value: '1'}, {name: b}]", "tags: [{name: b}, {name: a, value: '1'}, {name: a, value: '2'}]"},
		{"tags: [{name: b}, {name: a, value: '2'}, {name: a, value: '1'}]"},
		{
			"blockDevices: [{ebs: {volumeType: gp3}}]",
			"blockDevices: [{ebs: {volumeType: gp3, iops: 3000, encrypted: false, kmsKey: {arn: ''}}}]",
		},
		{
			"blockDevices: [{ebs: {volumeType: gp3, iops: 4000}}]",
		},
		{"blockDevices: [{ebs: {volumeType: gp3, encrypted: true}}]"},
		{"blockDevices: [{deviceName: /dev/b, noDevice: ''}]"},
		{"publicIp: false"},
		{"publicIp: true"},
		{
			"metadataServiceOptions: {authentication: Optional}",
		},
		{"credentialsSecret: {name: other}"},
		{"userDataSecret: {name: worker-user-data}"},
		{"instanceType: 7"},
		{"instanceType: 8"},
	},
	"azure": {
		{
			"",
			"vmSize: standard_d4s_V3, location: East US, publicIP: false, tags: {}, securityProfile: {}, ultraSSDCapability: Disabled",
			"osDisk: {diskSizeGB: 128, osType: Linux, managedDisk: {diskEncryptionSet: {}}}, image: {resourceID: /resourceGroups/g/i, type: ID, sku: ''}",
			"credentialsSecret: {name: azure-cloud-credentials, namespace: ns}, natRule: 0",
		},
		{
			"spotVMOptions: {}",
			"spotVMOptions: {maxPrice: '-1'}",
		},
		{"spotVMOptions: {maxPrice: '0.5'}", "spotVMOptions: {maxPrice: 500m}"},
		{"applicationSecurityGroups: [a, b]", "applicationSecurityGroups: [B, a]"},
		{
			"publicLoadBalancer: lb",
		},
		{"publicLoadBalancer: lb, natRule: 0"},
		{"tags: {a: ''}"},
		{"tags: {a: b}"},
		{"tags: {a: B}"},
		{
			"securityProfile: {encryptionAtHost: true}",
		},
		{"diagnostics: {boot: {storageAccountType: AzureManaged}}"},
		{"zone: '1'"},
	},
	"gcp": {
		{
			"",
			"region: '', labels: {}, serviceAccounts: [], canIPForward: false, onHostMaintenance: Migrate, restartPolicy: Always, confidentialCompute: Disabled",
			"disks: [{boot: true, image: global/images/i, type: pd-standard, labels: null}], shieldedInstanceConfig: {secureBoot: Disabled, integrityMonitoring: Enabled}",
		},
		{
			"preemptible: true",
			"preemptible: true, onHostMaintenance: Terminate, restartPolicy: Never",
		},
		{"provisioningModel: Spot"},
		{"tags: [a, b]", "tags: [b, a]"},
		{"gpus: [{type: t4}]", "gpus: [{type: t4, count: 1}]"},
		{
			"disks: [{boot: true, image: global/images/family/i}]",
		},
		{"labels: {a: ''}"},
		{"gcpMetadata: [{key: user-data}]"},
		{"onHostMaintenance: Terminate"},
		{"networkInterfaces: [{network: a}, {network: b}]"},
		{"networkInterfaces: [{network: b}, {network: a}]"},
	},
}

func TestCanonicalFormsAreEqualExactlyForOneLaunch(t *testing.T) {
	for name, groups := range spellings {
		seen := map[string]string{}
		for _, group := range groups {
			form := varier(name).Canonical(machine(t, name, group[0]))
			if other, ok := seen[form]; ok {
				t.Errorf("%s: {%s} is taken for {%s}", name, group[0], other)
			}
			seen[form] = group[0]
			for _, fields := range group[1:] {
				if got := varier(name).Canonical(machine(t, name, fields)); got != form {
					t.Errorf("%s: {%s} differs from {%s}:\n%s\n%s", name, fields, group[0], got, form)
				}
			}
		}
	}
}

func TestAdmissionsDefaultsCountOneWay(t *testing.T) {
	bare, tagged := machine(t, "gcp", ""), machine(t, "gcp", "tags: [c-worker]")
	if !cloud.Matches(varier("gcp"), bare, tagged.ProviderSpec) {
		t.Error("a Machine differs from its template by what admission gave it")
	}
	if cloud.Matches(varier("gcp"), tagged, bare.ProviderSpec) {
		t.Error("a Machine without the template's network tag matches it")
	}
}

func TestUsersSpecsVaryAndComeBack(t *testing.T) {
	for name := range bases {
		v := varier(name)
		for _, manifest := range conformance.Corpus(t, v) {
			m := manifest.Machine
			if _, err := v.Parse(m); err != nil {
				continue
			}
			admitted := v.Defaults(cloud.Candidate{Machine: m, Expects: func(string) bool { return true }}).
				Apply(m.ProviderSpec)
			if !cloud.Matches(v, m, admitted) {
				t.Errorf("%s: its own Machines are out of date", manifest.File)
			}
			own, varied := v.VariantOf(m), m
			if same, err := v.Vary(m, own); err != nil || !cloud.SameJSON(same, m.ProviderSpec) {
				t.Errorf("%s: its own variant gives %s, %v", manifest.File, same, err)
			}
			other := own
			other.InstanceType, other.OnDemand = own.InstanceType+"x", true
			var err error
			if varied.ProviderSpec, err = v.Vary(m, other); err != nil {
				if !strings.Contains(err.Error(), "reservation") {
					t.Errorf("%s: %v", manifest.File, err)
				}
			} else if v.VariantOf(varied) != other || cloud.Matches(v, m, varied.ProviderSpec) {
				t.Errorf("%s: %+v gives %s", manifest.File, other, varied.ProviderSpec)
			}
		}
	}
}
