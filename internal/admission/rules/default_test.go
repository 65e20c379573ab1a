package rules_test

import (
	"bytes"
	"testing"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
)

const (
	labelled = `metadata: {labels: {machine.openshift.io/cluster-api-cluster: prod-x1}}`
	userData = `userDataSecret: {name: worker-user-data}, `
	rhcos    = "projects/rhcos-cloud/global/images/rhcos-414-92-202307070025-0-gcp-"

	azureCommon = userData + `credentialsSecret: {name: azure-cloud-credentials, namespace: ns}, vnet: prod-x1-vnet, subnet: prod-x1-worker-subnet, `
	aro         = `publisher: azureopenshift, offer: aro4, version: "9.6.20251015"`
	gcpCommon   = userData + `credentialsSecret: {name: gcp-cloud-credentials}, tags: [prod-x1-worker],
		networkInterfaces: [{network: prod-x1-network, subnetwork: prod-x1-worker-subnet}], `
)

func TestEveryProviderHasRules(t *testing.T) {
	for _, p := range offline.Providers {
		if _, ok := p.(cloud.Admitter); !ok {
			t.Errorf("%s is no cloud.Admitter", p.Traits().Name)
		}
	}
}

func TestDefaults(t *testing.T) {
	const awsCommon = userData + `credentialsSecret: {name: aws-cloud-credentials}, `
	for name, c := range map[string]struct {
		platform    configv1.PlatformType
		arm         bool
		given, want string
	}{
		"aws":     {"AWS", false, ``, awsCommon + `instanceType: m5.large, placement: {region: eu-west-1}`},
		"aws arm": {"AWS", true, `userDataSecret: {name: ""}, placement: null`, awsCommon + `instanceType: m6g.large, placement: {region: eu-west-1}`},
		"spelling and unknown fields stay": {"AWS", false,
			`InstanceType: "", Placement: {rack: 7}, publicIP: null, colour: blue`,
			awsCommon + `InstanceType: m5.large, Placement: {rack: 7, region: eu-west-1}, publicIP: null, colour: blue`},
		"a mistyped field is not papered over": {"AWS", false, `instanceType: 5`, `instanceType: 5`},

		"azure":     {"Azure", false, ``, azureCommon + `vmSize: Standard_D4s_V3, image: {sku: aro_420, ` + aro + `}`},
		"azure arm": {"Azure", true, `image: {}`, azureCommon + `vmSize: Standard_D4ps_V5, image: {sku: 420-arm, ` + aro + `}`},
		"azure with a security profile": {"Azure", false, `vmSize: big, securityProfile: {}`, azureCommon + `vmSize: big, securityProfile: {},
			image: {resourceID: /resourceGroups/prod-x1-rg/providers/Microsoft.Compute/galleries/gallery_prod_x1/images/prod-x1-gen2/versions/latest}`},
		"azure completes no network": {"Azure", false,
			`vmSize: big, vnet: mine, image: {sku: s}, credentialsSecret: {name: mine}`,
			userData + `vmSize: big, vnet: mine, image: {sku: s}, credentialsSecret: {name: mine, namespace: ns}`},

		"gcp": {"GCP", false, ``, gcpCommon + `machineType: n1-standard-4,
			disks: [{boot: true, autoDelete: true, sizeGb: 128, type: pd-standard, image: ` + rhcos + `x86-64}]`},
		"gcp arm, with lists": {"GCP", true, `gpus: [{type: t4}], disks: [{boot: true, extra: 1}, null, {type: pd-ssd}]`,
			gcpCommon + `machineType: t2a-standard-4, gpus: [{type: t4, count: 1}],
			disks: [{boot: true, extra: 1, type: pd-standard, image: ` + rhcos + `aarch64}, null, {type: pd-ssd}]`},

		"unknown platform": {"VSphere", false, `kind: VSphereMachineProviderSpec`, `kind: VSphereMachineProviderSpec`},
	} {
		t.Run(name, func(t *testing.T) {
			r := openShift(c.platform)
			r.ARM = c.arm
			got := r.Default(rules.Machine, machine(t, c.given))
			wantJSON(t, got, machine(t, c.want, labelled))
			if again := r.Default(rules.Machine, got); !bytes.Equal(again, got) {
				t.Errorf("defaulting again gave %s", again)
			}
		})
	}
}

func TestDefaultingRoundsNoNumber(t *testing.T) {
	const big = `"big":12345678901234567890123`
	got := openShift("AWS").Default(rules.Machine, []byte(`{"spec":{"providerSpec":{"value":{`+big+`}}}}`))
	if !bytes.Contains(got, []byte(big)) || !bytes.Contains(got, []byte("m5.large")) {
		t.Errorf("got %s", got)
	}
}

func TestAClusterLabelStays(t *testing.T) {
	given := machine(t, `kind: Other`, `metadata: {labels: {machine.openshift.io/cluster-api-cluster: mine}}`)
	wantJSON(t, openShift("AWS").Default(rules.Machine, given), given)
}

func TestASetsTemplateIsDefaultedFromItsLabel(t *testing.T) {
	given := example(t, "gcp", template(`networkInterfaces: null, tags: null, credentialsSecret: null`))
	wantJSON(t, plain().Default(rules.MachineSet, given), example(t, "gcp"))
}

func TestTheControllersOwnIdentitySurvivesOnPlainKubernetes(t *testing.T) {
	for _, name := range []string{"aws", "azure", "gcp"} {
		r, given := withoutSecrets(plain()), example(t, name, template(`credentialsSecret: null, userDataSecret: null`))
		wantJSON(t, r.Default(rules.MachineSet, given), given)
		wantPaths(
			t,
			r.Lint(rules.MachineSet, given),
			"warning "+inSet+"credentialsSecret",
			"warning "+inSet+"userDataSecret",
		)
	}
	given := example(t, "aws", template(`credentialsSecret: null`))
	wantJSON(t, withoutSecrets(openShift("AWS")).Default(rules.MachineSet, given), example(t, "aws"))
}
