package gcp_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	configv1 "github.com/openshift/api/config/v1"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/internal/cloud"
)

// everything sets all the fields that go together.
const everything = `
projectID: service-project
machineType: n1-standard-8
canIPForward: true
deletionProtection: true
labels: {team: ml, cost-centre: spec}
tags: [worker, gpu]
gcpMetadata: [{key: enable-oslogin, value: "TRUE"}, {key: flag}]
gpus: [{type: nvidia-tesla-t4, count: 2}]
onHostMaintenance: Terminate
restartPolicy: Always
shieldedInstanceConfig: {secureBoot: Enabled, virtualizedTrustedPlatformModule: Enabled, integrityMonitoring: Disabled}
resourceManagerTags: [{parentID: "1234", key: env, value: staging}]
serviceAccounts: [{email: w@service-project.iam.gserviceaccount.com, scopes: [scope-a, scope-b]}]
networkInterfaces:
- {network: shared, subnetwork: workers, projectID: host-project, publicIP: true}
- {subnetwork: storage}
disks:
- boot: true
  autoDelete: true
  image: https://www.googleapis.com/compute/v1/projects/rhcos-cloud/global/images/family/rhcos
  sizeGb: 200
  type: pd-ssd
  labels: {disk: root}
  encryptionKey:
    kmsKeyServiceAccount: kms@key-project.iam.gserviceaccount.com
    kmsKey: {name: root, keyRing: ring, location: global, projectID: key-project}
- sizeGb: 500
  encryptionKey: {kmsKey: {name: data, keyRing: ring, location: us-central1}}
- {image: cache, autoDelete: true}
`

// launchHash returns the part of a disk's name that tells its launch from others.
func launchHash(i cloud.Instance) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(i.Token)))[:10]
}

func TestEveryFieldReachesTheInsert(t *testing.T) {
	w := newWorld(t)
	w.Grant("compute.instances.setDeletionProtection")
	m := w.machine("worker-a", everything)
	m.Platform.Status.GCP = &configv1.GCPPlatformStatus{
		ResourceLabels: []configv1.GCPResourceLabel{
			{Key: "cost-centre", Value: "platform"},
			{Key: "kubernetes-io-cluster-sandbox", Value: "shared"},
		},
		ResourceTags: []configv1.GCPResourceTag{
			{ParentID: "1234", Key: "env", Value: "prod"},
			{ParentID: "1234", Key: "org", Value: "eng"},
		},
	}
	i, err := w.launch(m, userData)
	must(t, err)
	wantEqual(t, w.inserted(i), instanceFrom(t, strings.NewReplacer(
		"MARKS",
		fmt.Sprintf("kubernetes-io-cluster-sandbox: owned, muster-owner: %q", m.Owner),
		"DISK",
		"worker-a-"+launchHash(i),
		"TOKEN",
		i.Token,
		"TAGS",
		"resourceManagerTags: {1234/env: staging, 1234/org: eng}",
	).Replace(`
name: worker-a
machineType: zones/us-central1-a/machineTypes/n1-standard-8
canIpForward: true
deletionProtection: true
labels: {MARKS, muster-token: TOKEN, team: ml, cost-centre: spec}
tags: {items: [worker, gpu]}
params: {TAGS}
metadata: {items: [{key: user-data, value: '{"ignition":{}}'}, {key: enable-oslogin, value: "TRUE"}, {key: flag}]}
guestAccelerators: [{acceleratorType: zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4, acceleratorCount: 2}]
scheduling: {onHostMaintenance: TERMINATE, automaticRestart: true}
shieldedInstanceConfig: {enableSecureBoot: true, enableVtpm: true, enableIntegrityMonitoring: false}
serviceAccounts: [{email: w@service-project.iam.gserviceaccount.com, scopes: [scope-a, scope-b]}]
networkInterfaces:
- network: projects/host-project/global/networks/shared
  subnetwork: projects/host-project/regions/us-central1/subnetworks/workers
  accessConfigs: [{}]
- subnetwork: projects/service-project/regions/us-central1/subnetworks/storage
disks:
- boot: true
  autoDelete: true
  initializeParams:
    diskName: DISK-0
    sourceImage: projects/rhcos-cloud/global/images/rhcos-v1
    diskSizeGb: 200
    diskType: zones/us-central1-a/diskTypes/pd-ssd
    labels: {MARKS, cost-centre: platform, disk: root}
    TAGS
  diskEncryptionKey:
    kmsKeyName: projects/key-project/locations/global/keyRings/ring/cryptoKeys/root
    kmsKeyServiceAccount: kms@key-project.iam.gserviceaccount.com
- boot: false
  autoDelete: false
  initializeParams: {diskName: DISK-1, diskSizeGb: 500, labels: {MARKS, cost-centre: platform}, TAGS}
  diskEncryptionKey: {kmsKeyName: projects/service-project/locations/us-central1/keyRings/ring/cryptoKeys/data}
- boot: false
  autoDelete: true
  initializeParams: {diskName: DISK-2, sourceImage: projects/service-project/global/images/cache, labels: {MARKS, cost-centre: platform}, TAGS}
`)))
}

func TestFeatureRequests(t *testing.T) {
	const unshielded = "shieldedInstanceConfig: {enableSecureBoot: false, enableVtpm: false, enableIntegrityMonitoring: false}"
	confidential := func(config string) string {
		return "{scheduling: {onHostMaintenance: TERMINATE}, confidentialInstanceConfig: {enableConfidentialCompute: true" + config + "}}"
	}
	for name, c := range map[string]struct{ spec, userData, want string }{
		"preemptible": {spec: "preemptible: true", want: "scheduling: {preemptible: true, onHostMaintenance: TERMINATE}"},
		"spot": {
			spec: "{provisioningModel: Spot, restartPolicy: Never}",
			want: "scheduling: {provisioningModel: SPOT, onHostMaintenance: TERMINATE, automaticRestart: false}",
		},
		"live migration": {spec: "onHostMaintenance: Migrate", want: "scheduling: {onHostMaintenance: MIGRATE}"},
		"one GPU by default": {
			spec: "{machineType: n1-standard-4, gpus: [{type: nvidia-tesla-t4}]}",
			want: "{scheduling: {onHostMaintenance: TERMINATE}, guestAccelerators: [{acceleratorType: zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4, acceleratorCount: 1}]}",
		},
		"built-in GPUs":           {spec: "machineType: a2-highgpu-1g", want: "scheduling: {onHostMaintenance: TERMINATE}"},
		"confidential":            {spec: "{machineType: n2d-standard-4, confidentialCompute: Enabled}", want: confidential("")},
		"SEV":                     {spec: "{machineType: c2d-standard-4, confidentialCompute: AMDEncryptedVirtualization}", want: confidential(", confidentialInstanceType: SEV")},
		"SEV-SNP":                 {spec: "{machineType: n2d-standard-4, confidentialCompute: AMDEncryptedVirtualizationNestedPaging}", want: confidential(", confidentialInstanceType: SEV_SNP")},
		"TDX":                     {spec: "{machineType: c3-standard-4, confidentialCompute: IntelTrustedDomainExtensions}", want: confidential(", confidentialInstanceType: TDX")},
		"not confidential":        {spec: "confidentialCompute: Disabled", want: "scheduling: {}"},
		"image without UEFI":      {spec: "disks: [{boot: true, image: old-bios}]", want: unshielded},
		"no vTPM, no monitoring":  {spec: "shieldedInstanceConfig: {virtualizedTrustedPlatformModule: Disabled}", want: unshielded},
		"spec replaces user data": {spec: "gcpMetadata: [{key: user-data, value: mine}]", want: "metadata: {items: [{key: user-data, value: mine}]}"},
		"Windows image": {
			spec: "disks: [{boot: true, image: projects/windows-cloud/global/images/family/windows-2022-core}]", userData: "Start-Service sshd",
			want: "metadata: {items: [{key: sysprep-specialize-script-ps1, value: Start-Service sshd}]}",
		},
		"PowerShell user data": {
			userData: "<powershell>Start-Service sshd</powershell>\n<persist>true</persist>\n",
			want:     "metadata: {items: [{key: sysprep-specialize-script-ps1, value: Start-Service sshd}]}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			i, err := w.launch(w.machine("worker-a", c.spec), cmp.Or(c.userData, userData))
			must(t, err)
			want, all, got := instanceFrom(t, c.want), w.inserted(i), &computepb.Instance{}
			want.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
				if all.ProtoReflect().Has(field) {
					got.ProtoReflect().Set(field, all.ProtoReflect().Get(field))
				}
				return true
			})
			wantEqual(t, got, want)
		})
	}
}

func TestAReplayKeepsTheImageThatAFamilyHad(t *testing.T) {
	w := newWorld(t)
	r := w.request(w.machine("worker-a", "disks: [{boot: true, image: global/images/family/rhcos}]"))
	w.reply("GET /imageFamilyViews/rhcos", http.StatusOK, `{"image": {"name": "rhcos-v2"}}`)
	i, err := w.connect().Launch(t.Context(), r)
	must(t, err)
	wantEqual(
		t,
		w.inserted(i).GetDisks()[0].GetInitializeParams().GetSourceImage(),
		"projects/sandbox-project/global/images/rhcos-v1",
	)
}

func TestUnusableUserDataCanBePutRight(t *testing.T) {
	w := newWorld(t)
	for data, why := range map[string]string{strings.Repeat("x", 256<<10+1): "at most 262144", "\x1f\x8b\xff": "not UTF-8"} {
		_, err := w.launch(w.machine("worker-a", ""), data)
		wantError(t, err, cloud.Blocked, why)
	}
	wantEqual(t, w.count("instances.insert"), 0)
}

func TestShape(t *testing.T) {
	w := newWorld(t)
	a := w.connect()
	for fields, want := range map[string]cloud.InstanceSize{
		"machineType: n1-standard-4": {VCPUs: 4, MemoryMiB: 15360, Arch: "amd64"},
		"{machineType: n1-standard-4, gpus: [{type: nvidia-tesla-t4, count: 2}]}": {
			VCPUs: 4, MemoryMiB: 15360, GPUs: 2, GPUResource: "nvidia.com/gpu", Arch: "amd64",
		},
		"machineType: a2-highgpu-2g": {
			VCPUs: 24, MemoryMiB: 174080, GPUs: 2, GPUResource: "nvidia.com/gpu", Arch: "amd64",
		},
		"machineType: t2a-standard-8":    {VCPUs: 8, MemoryMiB: 32768, Arch: "arm64"},
		"machineType: n2-custom-6-20480": {VCPUs: 6, MemoryMiB: 20480, Arch: "amd64"},
	} {
		got, err := a.InstanceSize(t.Context(), w.machine("worker", fields))
		must(t, err)
		wantEqual(t, got, want)
	}
	wantEqual(t, w.count("machineTypes.get"), 4)

	for range 2 {
		_, err := a.InstanceSize(t.Context(), w.machine("worker", "machineType: missing-4"))
		wantError(t, err, cloud.Invalid, "providerSpec.value.machineType")
	}
	wantEqual(t, w.count("machineTypes.get"), 6)
}
