package rules_test

import (
	"encoding/json"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi"
)

func exampleMachine(t *testing.T, name, fields string) *machinev1.Machine {
	t.Helper()
	var set machinev1.MachineSet
	if err := json.Unmarshal(example(t, name, template(fields)), &set); err != nil {
		t.Fatal(err)
	}
	return mapi.NewMachine(&set)
}

// Each of these is as some release's webhook, from 4.18 on, stores it.
func TestTheControllerTakesAMachineAsOpenShiftAdmittedIt(t *testing.T) {
	for _, c := range []struct {
		platform configv1.PlatformType
		fields   string
	}{
		{configv1.AWSPlatformType, `credentialsSecret: {name: null}`},
		{configv1.AWSPlatformType, `blockDevices: [{ebs: {volumeType: gp2, volumeSize: 120, throughputMib: 0}}]`},
		{configv1.AWSPlatformType, `placement: {tenancy: host}`},
		{configv1.AzurePlatformType, `credentialsSecret: {namespace: openshift-machine-api}`},
		{configv1.GCPPlatformType, `tags: [a], disks: [{boot: true, type: pd-ssd, image: a}, {type: pd-ssd, image: b}]`},
		{configv1.GCPPlatformType, `tags: [a], disks: [{boot: true, type: pd-ssd, image: a}, {type: pd-ssd, sizeGb: 20}]`},
	} {
		r, m := openShift(c.platform), exampleMachine(t, strings.ToLower(string(c.platform)), c.fields)
		m.Labels[mapi.RoleLabel] = "master"
		got, err := r.WithDefaults(m)
		if err != nil || got != m {
			t.Errorf("%s becomes %s: %v", c.fields, got.Spec.ProviderSpec.Value.Raw, err)
		}
		if err := r.CheckLaunch(m); err != nil {
			t.Errorf("%s fails: %v", c.fields, err)
		}
	}
}

func TestTheControllerGivesAnAzureMachineTheClustersOwnImage(t *testing.T) {
	const gallery = "/resourceGroups/theirs/providers/Microsoft.Compute/galleries/gallery_prod_x1/images/"
	for arm, image := range map[bool]string{false: "prod-x1", true: "prod-x1-gen2"} {
		r := openShift(configv1.AzurePlatformType)
		r.ARM, r.Cluster.Platform.Status.Azure = arm, &configv1.AzurePlatformStatus{ResourceGroupName: "theirs"}
		m, err := r.WithDefaults(exampleMachine(t, "azure", `image: null`))
		if err != nil {
			t.Fatal(err)
		}
		var spec machinev1.AzureMachineProviderSpec
		if err := json.Unmarshal(m.Spec.ProviderSpec.Value.Raw, &spec); err != nil {
			t.Fatal(err)
		}
		if want := (machinev1.Image{ResourceID: gallery + image + "/versions/latest"}); spec.Image != want {
			t.Errorf("the image is %+v, want %+v", spec.Image, want)
		}
	}
}

func TestOnOpenShiftTheControllerStillFailsWhatWouldLaunchTheWrongThing(t *testing.T) {
	for fields, want := range map[string]string{
		`instanceType: null, instanceTyp: m5.xlarge`: "did you mean instanceType",
		`userDataSecret: {name: null}`:               "userDataSecret.name",
	} {
		r := openShift(configv1.AWSPlatformType)
		m, err := r.WithDefaults(exampleMachine(t, "aws", fields))
		if why := r.CheckLaunch(m); err != nil || why == nil || !strings.Contains(why.Message, want) {
			t.Errorf("%s: got %v and %v, want a mention of %s", fields, err, why, want)
		}
	}
}
