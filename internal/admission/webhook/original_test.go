package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/examples"
	"github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
)

// These tests pin the field path, the kind of error and the value of each refusal that Muster shares with the original.

// openShift is an OpenShift cluster on one cloud. It has every Secret, and no region of its own.
type openShift configv1.PlatformType

func (o openShift) Platform(context.Context) (cloud.Platform, error) {
	status := configv1.PlatformStatus{Type: configv1.PlatformType(o)}
	return cloud.Platform{InfrastructureName: "prod", Status: status}, nil
}

func (openShift) Secret(context.Context, cloud.SecretRef) (map[string][]byte, error) { return nil, nil }

// patched returns JSON for a YAML document under a merge patch.
func patched(t *testing.T, document []byte, patch string) []byte {
	t.Helper()
	base, baseErr := yaml.YAMLToJSON(document)
	changes, changesErr := yaml.YAMLToJSON([]byte("{" + patch + "}"))
	out, err := jsonpatch.MergePatch(base, changes)
	if err := cmp.Or(baseErr, changesErr, err); err != nil {
		t.Fatalf("%s: %v", patch, err)
	}
	return out
}

// example returns the cloud's example set, or a Machine with that set's template.
func (o openShift) example(t *testing.T, kind rules.Kind) []byte {
	t.Helper()
	text, err := examples.Files.ReadFile(strings.ToLower(string(o)) + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	set := patched(t, text, "")
	if kind == rules.MachineSet {
		return set
	}
	return patched(t, cloud.SpecField(set, "spec.template"), "metadata: {name: worker-a}")
}

// inSpec returns a patch to a Machine's spec, or to that in a set's template.
func inSpec(kind rules.Kind, fields string) string {
	if kind == rules.MachineSet {
		return "spec: {template: {spec: {" + fields + "}}}"
	}
	return "spec: {" + fields + "}"
}

// ask sends a webhook a creation, or an update from old. It returns the refusal, or nil.
func (o openShift) ask(t *testing.T, path string, object, old []byte) *metav1.Status {
	t.Helper()
	request := &admissionv1.AdmissionRequest{UID: "1", Operation: admissionv1.Create}
	if old != nil {
		request.Operation = admissionv1.Update
	}
	request.Object, request.OldObject = runtime.RawExtension{Raw: object}, runtime.RawExtension{Raw: old}
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: request})
	post := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body))
	post.Header.Set("Content-Type", "application/json")
	reply := httptest.NewRecorder()
	Webhooks{API: o, Providers: providers.All(func(string) string { return "" })}.Handlers()[path].ServeHTTP(
		reply,
		post,
	)
	var review admissionv1.AdmissionReview
	if err := cmp.Or(err, json.Unmarshal(reply.Body.Bytes(), &review)); err != nil {
		t.Fatal(err)
	}
	if review.Response.Allowed {
		return nil
	}
	return review.Response.Result
}

// wantRefusal requires an error that begins with want, both in the message and among the causes.
func wantRefusal(t *testing.T, got *metav1.Status, want string) {
	t.Helper()
	if got == nil {
		t.Errorf("it is admitted; want %s", want)
		return
	}
	begins := func(c metav1.StatusCause) bool { return strings.HasPrefix(c.Field+": "+c.Message+":", want+":") }
	if !strings.Contains(got.Message, want) || !slices.ContainsFunc(got.Details.Causes, begins) {
		t.Errorf("got %s\nwant %s", got.Message, want)
	}
	if got.Code != http.StatusForbidden || got.Reason != metav1.StatusReasonForbidden {
		t.Errorf("%s comes with %d %s, and the original's with 403 Forbidden", want, got.Code, got.Reason)
	}
}

// A refusal is a change to an example's providerSpec, and the beginning of an error that it draws.
type refusal struct{ change, want string }

// checkRefusals makes each change to a Machine and to a set. It does so by an update, because a new object
// would get defaults for some of the missing fields.
func (o openShift) checkRefusals(t *testing.T, refusals []refusal) {
	t.Helper()
	refusals = append(refusals,
		refusal{`userDataSecret: null`, `providerSpec.userDataSecret: Required value`},
		refusal{`userDataSecret: {name: ""}`, `providerSpec.userDataSecret.name: Required value`},
		refusal{`credentialsSecret: null`, `providerSpec.credentialsSecret: Required value`},
	)
	for _, kind := range []rules.Kind{rules.Machine, rules.MachineSet} {
		old := o.example(t, kind)
		for _, r := range refusals {
			t.Run(string(kind)+" "+r.change, func(t *testing.T) {
				object := patched(t, old, inSpec(kind, "providerSpec: {value: {"+r.change+"}}"))
				wantRefusal(t, o.ask(t, ValidatePath(kind), object, old), r.want)
				if got := o.ask(t, MutatePath(kind), object, nil); got != nil {
					t.Errorf("the defaulting webhook refuses it: %s", got.Message)
				}
			})
		}
	}
}

func TestAWSIsRefusedAsTheOriginalRefusesIt(t *testing.T) {
	const (
		reserved   = `capacityReservationId: cr-0123456789abcdef0`
		throughput = `providerSpec.blockDevices[0].ebs.throughputMib: Invalid value: `
		affinity   = `spec.placement.host.affinity: `
		dedicated  = `spec.placement.host.dedicatedHost`
		hostTags   = dedicated + `.dynamicHostAllocation.tags: `
		dynamic    = `allocationStrategy: Dynamic, `
	)
	onHost := func(fields string) string { return `placement: {tenancy: host, host: {` + fields + `}}` }
	onDedicated := func(fields string) string { return onHost(`affinity: DedicatedHost, dedicatedHost: {` + fields + `}`) }
	var manyTags string
	for n := range 51 {
		manyTags += fmt.Sprintf("{name: t%d},", n)
	}
	openShift("AWS").checkRefusals(t, []refusal{
		{`ami: null`, `providerSpec.ami: Required value`},
		{`ami: {id: null, arn: a}`, `providerSpec.ami: Required value`},
		{`ami: {id: null, filters: [{name: a}]}`, `providerSpec.ami: Required value`},
		{`deviceIndex: 1, userDataSecret: null`, `providerSpec.userDataSecret: Required value`},
		{`placement: {region: null}`, `providerSpec.placement.region: Required value`},
		{`instanceType: null`, `providerSpec.instanceType: Required value`},
		{`capacityReservationId: mine`, `providerSpec.capacityReservationId: Invalid value: "mine"`},
		{`capacityReservationId: cr-1`, `providerSpec.capacityReservationId: Invalid value: "cr-1"`},
		{
			`spotMarketOptions: {}, ` + reserved,
			`providerSpec.capacityReservationId: Invalid value: "cr-0123456789abcdef0"`,
		},
		{`marketType: Cheap`, `providerSpec.marketType: Invalid value: "Cheap"`},
		{`marketType: Spot, ` + reserved, `providerSpec.marketType: Invalid value: "Spot"`},
		{`marketType: OnDemand, spotMarketOptions: {}`, `providerSpec.marketType: Invalid value: "OnDemand"`},
		{`marketType: CapacityBlock`, `providerSpec.marketType: Invalid value: "CapacityBlock"`},
		{`marketType: CapacityBlock, spotMarketOptions: {}, ` + reserved,
			`providerSpec.marketType: Invalid value: "CapacityBlock"`},
		{`blockDevices: [{ebs: {volumeType: gp2, throughputMib: 250}}]`, throughput + `250`},
		{`blockDevices: [{ebs: {volumeType: gp3, throughputMib: 2001}}]`, throughput + `2001`},
		{`blockDevices: [{ebs: {volumeType: gp3, throughputMib: 0}}]`, throughput + `0`},
		{`placementGroupName: a, placementGroupPartition: 0`, `providerSpec.placementGroupPartition: Invalid value: 0`},
		{`placementGroupName: a, placementGroupPartition: 8`, `providerSpec.placementGroupPartition: Invalid value: 8`},
		{`placementGroupPartition: 2`, `providerSpec.placementGroupPartition: Invalid value: 2`},
		{`networkInterfaceType: efa`, `providerSpec.networkInterfaceType: Invalid value: "efa"`},
		{`metadataServiceOptions: {authentication: v2}`,
			`providerSpec.metadataServiceOptions.authentication: Invalid value: "v2"`},
		{`cpuOptions: {}`, `providerSpec.CPUOptions: Invalid value: "{}"`},
		{`cpuOptions: {confidentialCompute: TDX}`, `providerSpec.CPUOptions.ConfidentialCompute: Invalid value: "TDX"`},
		{`cpuOptions: {confidentialCompute: ""}`, `providerSpec.CPUOptions.ConfidentialCompute: Invalid value: ""`},
		{`placement: {tenancy: shared}`, `providerSpec.tenancy: Invalid value: "shared"`},
		{`placement: {host: {affinity: AnyAvailable}}`, `spec.placement.host: Forbidden`},
		{onHost(``), affinity + `Required value`},
		{onHost(`affinity: ""`), affinity + `Invalid value: ""`},
		{onHost(`affinity: Near`), affinity + `Invalid value: "Near"`},
		{onHost(`affinity: AnyAvailable, dedicatedHost: {` + dynamic + `}`), affinity + `Forbidden`},
		{onHost(`affinity: DedicatedHost`), dedicated + `: Required value`},
		{onDedicated(``), dedicated + `.id: Required value`},
		{onDedicated(`id: mine`), dedicated + `.id: Invalid value: "mine"`},
		{onDedicated(`id: h-1`), dedicated + `.id: Invalid value: "h-1"`},
		{onDedicated(dynamic + `id: h-0123abcd`), dedicated + `.id: Forbidden`},
		{onDedicated(`id: h-0123abcd, dynamicHostAllocation: {}`),
			dedicated + `.dynamicHostAllocation: Invalid value: "h-0123abcd"`},
		{onDedicated(`allocationStrategy: Any`), dedicated + `.allocationStrategy: Invalid value: "Any"`},
		{onDedicated(dynamic + `dynamicHostAllocation: {}`), hostTags + `Required value`},
		{onDedicated(dynamic + `dynamicHostAllocation: {tags: []}`), hostTags + `Invalid value: 0`},
		{onDedicated(dynamic + `dynamicHostAllocation: {tags: [` + manyTags + `]}`), hostTags + `Invalid value: 51`},
	})
}

func TestAzureIsRefusedAsTheOriginalRefusesIt(t *testing.T) {
	const (
		settings = `providerSpec.securityProfile.settings.`
		uefi     = settings + `confidentialVM.uefiSettings.`
		vTPM     = `virtualizedTrustedPlatformModule: Enabled`
		disk     = `providerSpec.dataDisks[1].`
		boot     = `providerSpec.diagnostics.boot.`
	)
	encrypted := func(how string) string {
		return `osDisk: {managedDisk: {securityProfile: {securityEncryptionType: ` + how + `}}}, `
	}
	confidential := func(uefi, others string) string {
		return `securityProfile: {settings: {securityType: ConfidentialVM, confidentialVM: {uefiSettings: {` + uefi +
			`}}}, ` + others + `}`
	}
	secondDisk := func(fields string) string {
		return `dataDisks: [{nameSuffix: a, lun: 0, diskSizeGB: 4, deletionPolicy: Delete}, {` + fields + `}]`
	}
	long := strings.Repeat("x", 80)
	openShift("Azure").checkRefusals(t, []refusal{
		{`credentialsSecret: {name: ""}`, `providerSpec.credentialsSecret.name: Required value`},
		{`vmSize: null`, `providerSpec.vmSize: Required value`},
		{`subnet: null`, `providerSpec.subnet: Required value`},
		{`vnet: null`, `providerSpec.vnet: Required value`},
		{`image: null`, `providerSpec.image: Required value`},
		{`image: {resourceID: /resourceGroups/a}`, `providerSpec.image.resourceID: Required value`},
		{`image: {resourceID: mine}`, `providerSpec.image.resourceID: Required value`},
		{`image: {offer: null}`, `providerSpec.image.Offer: Required value`},
		{`image: {publisher: null}`, `providerSpec.image.Publisher: Required value`},
		{`image: {sku: null}`, `providerSpec.image.SKU: Required value`},
		{`image: {version: null}`, `providerSpec.image.Version: Required value`},
		{`osDisk: {diskSizeGB: null}`, `providerSpec.osDisk.diskSizeGB: Invalid value: 0`},
		{`osDisk: {diskSizeGB: 32768}`, `providerSpec.osDisk.diskSizeGB: Invalid value: 32768`},
		{`osDisk: {diskSettings: {ephemeralStorageLocation: Far}}`,
			`providerSpec.osDisk.diskSettings.ephemeralStorageLocation: Invalid value: "Far"`},
		{`osDisk: {cachingType: All}`, `providerSpec.osDisk.cachingType: Invalid value: "All"`},
		{`osDisk: {diskSettings: {ephemeralStorageLocation: Local}}`,
			`providerSpec.osDisk.cachingType: Invalid value: ""`},
		{`osDisk: {diskSettings: {ephemeralStorageLocation: Local}, cachingType: None}`,
			`providerSpec.osDisk.cachingType: Invalid value: "None"`},
		{`capacityReservationGroupID: mine`, `providerSpec.capacityReservationGroupID: Invalid value: "mine"`},
		{`ultraSSDCapability: Fast`, `providerSpec.ultraSSDCapability: Invalid value: "Fast"`},

		{encrypted(`VMGuestStateOnly`), `providerSpec.securityProfile: Required value`},
		{encrypted(`VMGuestStateOnly`) + `securityProfile: {}`, settings + `securityType: Invalid value: ""`},
		{
			confidential(vTPM, ``),
			`providerSpec.osDisk.managedDisk.securityProfile.securityEncryptionType: Required value`,
		},
		{encrypted(`VMGuestStateOnly`) + `securityProfile: {settings: {securityType: ConfidentialVM}}`,
			settings + `confidentialVM: Required value`},
		{encrypted(`VMGuestStateOnly`) + confidential(`virtualizedTrustedPlatformModule: Disabled`, ``),
			uefi + `virtualizedTrustedPlatformModule: Invalid value: "Disabled"`},
		{encrypted(`DiskWithVMGuestState`) + confidential(vTPM, ``), uefi + `secureBoot: Invalid value: ""`},
		{encrypted(`DiskWithVMGuestState`) + confidential(vTPM+`, secureBoot: Enabled`, `encryptionAtHost: true`),
			`providerSpec.securityProfile.encryptionAtHost: Invalid value: true`},
		{`securityProfile: {settings: {securityType: TrustedLaunch}}`, settings + `trustedLaunch: Required value`},
		{`securityProfile: {settings: {trustedLaunch: {uefiSettings: {` + vTPM + `}}}}`,
			settings + `securityType: Invalid value: ""`},
		{`securityProfile: {settings: {securityType: Safe, trustedLaunch: {uefiSettings: {` + vTPM + `}}}}`,
			settings + `securityType: Invalid value: "Safe"`},

		{secondDisk(`nameSuffix: ` + long), disk + `nameSuffix: Invalid value: "` + long + `"`},
		{secondDisk(`nameSuffix: b-`), disk + `nameSuffix: Invalid value: "b-"`},
		{secondDisk(`nameSuffix: a`), disk + `nameSuffix: Invalid value: "a"`},
		{secondDisk(`diskSizeGB: 3`), disk + `diskSizeGB: Invalid value: 3`},
		{secondDisk(`lun: 64`), disk + `lun: Invalid value: 64`},
		{secondDisk(`lun: 0`), disk + `lun: Invalid value: 0`},
		{secondDisk(`lun: 1`), disk + `deletionPolicy: Required value`},
		{secondDisk(`deletionPolicy: Keep`), disk + `deletionPolicy: Invalid value: "Keep"`},
		{secondDisk(`managedDisk: {storageAccountType: UltraSSD_LRS}, cachingType: ReadOnly`),
			disk + `cachingType: Invalid value: "ReadOnly"`},

		{`diagnostics: {boot: {storageAccountType: CustomerManaged}}`, boot + `customerManaged: Required value`},
		{`diagnostics: {boot: {storageAccountType: CustomerManaged, customerManaged: {}}}`,
			boot + `customerManaged.storageAccountURI: Required value`},
		{`diagnostics: {boot: {storageAccountType: AzureManaged, customerManaged: {storageAccountURI: a}}}`,
			boot + `customerManaged: Invalid value: {"storageAccountURI":"a"}`},
		{`diagnostics: {boot: {storageAccountType: Mine}}`, boot + `storageAccountType: Invalid value: "Mine"`},
	})
}

func TestGCPIsRefusedAsTheOriginalRefusesIt(t *testing.T) {
	const (
		shield      = `providerSpec.shieldedInstanceConfig.`
		maintenance = `providerSpec.onHostMaintenance: `
		t4          = `{type: nvidia-tesla-t4}`
	)
	bootDisk := func(fields string) string { return `disks: [{boot: true, image: a, ` + fields + `}]` }
	shielding := func(fields string) string { return `shieldedInstanceConfig: {` + fields + `}` }
	openShift("GCP").checkRefusals(t, []refusal{
		{`credentialsSecret: {name: ""}`, `providerSpec.credentialsSecret.name: Required value`},
		{`region: null`, `providerSpec.region: Required value`},
		{`zone: null`, `providerSpec.zone: Invalid value: ""`},
		{`zone: Iowa`, `providerSpec.zone: Invalid value: "Iowa"`},
		{`machineType: null`, `providerSpec.machineType: Required value`},
		{`onHostMaintenance: Stay`, maintenance + `Invalid value: "Stay"`},
		{`onHostMaintenance: Migrate, gpus: [` + t4 + `]`, maintenance + `Forbidden`},
		{`onHostMaintenance: Migrate, machineType: a2-highgpu-1g`, maintenance + `Forbidden`},
		{`onHostMaintenance: Migrate, machineType: a2-highgpu-1g, preemptible: true`, maintenance + `Forbidden`},
		{`confidentialCompute: Enabled`, maintenance + `Invalid value: ""`},
		{`confidentialCompute: Enabled, onHostMaintenance: Migrate`, maintenance + `Invalid value: "Migrate"`},
		{`confidentialCompute: Enabled, onHostMaintenance: Migrate, gpus: [` + t4 + `]`,
			maintenance + `Invalid value: "Migrate"`},
		{`confidentialCompute: Enabled, machineType: e2-small`, `providerSpec.machineType: Invalid value: "e2-small"`},
		{`confidentialCompute: AMDEncryptedVirtualizationNestedPaging, machineType: c2d-standard-4`,
			`providerSpec.machineType: Invalid value: "c2d-standard-4"`},
		{`confidentialCompute: IntelTrustedDomainExtensions, machineType: n2d-standard-4`,
			`providerSpec.machineType: Invalid value: "n2d-standard-4"`},
		{`confidentialCompute: Very`, `providerSpec.confidentialCompute: Invalid value: "Very"`},
		{`restartPolicy: Often`, `providerSpec.restartPolicy: Invalid value: "Often"`},
		{`provisioningModel: Cheap`, `providerSpec.provisioningModel: Invalid value: "Cheap"`},
		{`provisioningModel: Spot, preemptible: true`, `providerSpec.provisioningModel: Forbidden`},
		{shielding(`secureBoot: Maybe`), shield + `secureBoot: Invalid value: "Maybe"`},
		{shielding(`integrityMonitoring: Maybe`), shield + `integrityMonitoring: Invalid value: "Maybe"`},
		{shielding(`virtualizedTrustedPlatformModule: Maybe`),
			shield + `virtualizedTrustedPlatformModule: Invalid value: "Maybe"`},
		{shielding(`virtualizedTrustedPlatformModule: Disabled`),
			shield + `virtualizedTrustedPlatformModule: Invalid value: "Disabled"`},
		{shielding(`virtualizedTrustedPlatformModule: Disabled, integrityMonitoring: Enabled`),
			shield + `virtualizedTrustedPlatformModule: Invalid value: "Disabled"`},
		{`networkInterfaces: null`, `providerSpec.networkInterfaces: Required value`},
		{`networkInterfaces: [{subnetwork: a}]`, `providerSpec.networkInterfaces[0].network: Required value`},
		{`networkInterfaces: [{network: a}]`, `providerSpec.networkInterfaces[0].subnetwork: Required value`},
		{`disks: null`, `providerSpec.disks: Required value`},
		{bootDisk(`sizeGb: 15`), `providerSpec.disks[0].sizeGb: Invalid value: 15`},
		{bootDisk(`sizeGb: 65537`), `providerSpec.disks[0].sizeGb: Invalid value: 65537`},
		{bootDisk(`type: pd-sdd`), `providerSpec.disks[0].type: Unsupported value: "pd-sdd"`},
		{bootDisk(`type: SSD`), `providerSpec.disks[0].type: Unsupported value: "SSD"`},
		{`gpus: [` + t4 + `, ` + t4 + `]`, `providerSpec.gpus: Too many: 2`},
		{`gpus: [{count: 1}]`, `providerSpec.gpus.Type: Required value`},
		{`gpus: [{type: nvidia-tesla-a100}]`, `providerSpec.gpus.Type: Invalid value: "nvidia-tesla-a100"`},
		{`gpus: [` + t4 + `], machineType: a2-highgpu-1g`, `providerSpec.gpus: Invalid value: "nvidia-tesla-t4"`},
		{`serviceAccounts: [{email: a}, {email: b}]`,
			`providerSpec.serviceAccounts: Invalid value: "2 service accounts supplied"`},
		{`serviceAccounts: [{scopes: [a]}]`, `providerSpec.serviceAccounts[0].email: Required value`},
		{`serviceAccounts: [{email: a}]`, `providerSpec.serviceAccounts[0].scopes: Required value`},
	})
}

func TestTheDefaultingWebhookRefusesASpecThatItCannotRead(t *testing.T) {
	for _, o := range []openShift{"AWS", "Azure", "GCP"} {
		for _, kind := range []rules.Kind{rules.Machine, rules.MachineSet} {
			for change, want := range map[string]string{
				`providerSpec: null`:                            `providerSpec.value: Required value`,
				`providerSpec: {value: {userDataSecret: mine}}`: `providerSpec.value: Invalid value: userDataSecret`,
			} {
				old := o.example(t, kind)
				object := patched(t, old, inSpec(kind, change))
				wantRefusal(t, o.ask(t, MutatePath(kind), object, nil), want)
				wantRefusal(t, o.ask(t, ValidatePath(kind), object, old), want)
			}
		}
	}
	if got := openShift("BareMetal").ask(t, MutatePath(rules.Machine), []byte(`{"spec":{}}`), nil); got != nil {
		t.Errorf("on a platform that needs no providerSpec, got %s", got.Message)
	}
}

func TestFieldsOutsideTheProviderSpecAreRefusedAsTheOriginalRefusesThem(t *testing.T) {
	const aws, deleted = openShift("AWS"), `metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}, `
	for _, c := range []struct {
		kind   rules.Kind
		update bool
		refusal
	}{
		{rules.MachineSet, true, refusal{`spec: {selector: {matchLabels: {a: b}}}`, `spec.selector: Forbidden`}},
		{rules.MachineSet, false, refusal{
			`spec: {selector: {matchLabels: null, matchExpressions: [{key: a, operator: Near}]}}`,
			`spec.selector: Invalid value: {"matchExpressions":[{"key":"a","operator":"Near"}]}`}},
		{rules.MachineSet, false, refusal{`spec: {template: {metadata: null}}`,
			`spec.template.metadata.labels: Invalid value: null`}},
		{rules.Machine, true, refusal{deleted + `spec: {lifecycleHooks: {preDrain: [{name: a, owner: b}]}}`,
			`spec.lifecycleHooks.preDrain: Forbidden`}},
		{rules.Machine, true, refusal{deleted + `spec: {lifecycleHooks: {preTerminate: [{name: a, owner: b}]}}`,
			`spec.lifecycleHooks.preTerminate: Forbidden`}},
		{rules.Machine, false, refusal{`metadata: {labels: {machine.openshift.io/cluster-api-machine-role: master}}, ` +
			`spec: {providerSpec: {value: {placement: {tenancy: host}}}}`, `spec.placement.tenancy: Forbidden`}},
	} {
		var old []byte
		if c.update {
			old = aws.example(t, c.kind)
		}
		wantRefusal(t, aws.ask(t, ValidatePath(c.kind), patched(t, aws.example(t, c.kind), c.change), old), c.want)
	}
}

func TestARefusalNamesTheRealFieldAndListsEveryError(t *testing.T) {
	const aws = openShift("AWS")
	object := patched(t, aws.example(t, rules.Machine),
		`spec: {providerSpec: {value: {instanceType: null, deviceIndex: 1, placement: {tenancy: shared}}}}`)
	const want = `[providerSpec.instanceType: Required value, ` +
		`spec.providerSpec.value.deviceIndex: must be 0, because EC2 needs an instance's only interface there, ` +
		`providerSpec.tenancy: Invalid value: "shared": placement.tenancy: want one of [default dedicated host], ` +
		`got "shared"]`
	if got := aws.ask(t, ValidatePath(rules.Machine), object, nil); got == nil || got.Message != want {
		t.Errorf("got %+v\nwant %s", got, want)
	}
}
