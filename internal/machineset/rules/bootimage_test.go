package rules

import (
	"strings"
	"testing"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/mapi"
)

func onOpenShift(f *fixture) { f.Platform.InfrastructureName = "cluster" }

func withSpec(spec string) func(*fixture) {
	return func(f *fixture) {
		f.Providers = providers.All(func(string) string { return "" })
		f.template().Spec.ProviderSpec.Value.Raw = []byte(spec)
	}
}

const (
	gallery     = `{"resourceID":"/resourceGroups/rg/providers/Microsoft.Compute/galleries/g/images/i/versions/latest"}`
	marketplace = `{"publisher":"azureopenshift","offer":"aro4","sku":"aro_420","version":"9.6.1",` +
		`"resourceID":"","type":"MarketplaceNoPlan"}`
	paid = `{"publisher":"redhat","offer":"rh-ocp-worker","sku":"rh-ocp-worker","version":"4.18.1",` +
		`"type":"MarketplaceWithPlan"}`
	azureSpec = `{"kind":"AzureMachineProviderSpec","vmSize":"Standard_D4s_v3","image":` + gallery + `}`
	gcpSpec   = `{"kind":"GCPMachineProviderSpec","machineType":"n2-standard-4","userDataSecret":{"name":"join"},` +
		`"disks":[{"image":"projects/rhcos-cloud/global/images/data"},` +
		`{"boot":true,"image":"projects/rhcos-cloud/global/images/rhcos-1"}]}`
)

func TestWhichNewImagesRollOnOpenShift(t *testing.T) {
	const managed = `"worker-user-data-managed"`
	for name, c := range map[string]struct {
		spec  string
		edits []string
		rolls bool
	}{
		"an AMI":                       {awsSpec, []string{"ami-1", "ami-2"}, false},
		"an AMI and 4.18's user data":  {awsSpec, []string{"ami-1", "ami-2", `"join"`, managed}, false},
		"an AMI and other user data":   {awsSpec, []string{"ami-1", "ami-2", `"join"`, `"other"`}, true},
		"an AMI and a type":            {awsSpec, []string{"ami-1", "ami-2", "a.large", "b.large"}, true},
		"an AMI's filter":              {strings.Replace(awsSpec, `"id":"ami-1"`, `"filters":[{"name":"name","values":["v1"]}]`, 1), []string{"v1", "v2"}, true},
		"a gallery to the marketplace": {azureSpec, []string{gallery, marketplace}, false},
		"put back by GitOps":           {strings.Replace(azureSpec, gallery, marketplace, 1), []string{marketplace, gallery}, false},
		"an image with a plan":         {strings.Replace(azureSpec, gallery, paid, 1), []string{"4.18.1", "4.19.1"}, false},
		"one's own gallery":            {azureSpec, []string{"latest", "1.0.1"}, true},
		"a boot disk":                  {gcpSpec, []string{"rhcos-1", "rhcos-2", `"join"`, managed}, false},
		"a data disk":                  {gcpSpec, []string{"images/data", "images/other"}, true},
		"one's own project":            {strings.ReplaceAll(gcpSpec, "rhcos-cloud", "mine"), []string{"rhcos-1", "rhcos-2"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")}, onOpenShift, withSpec(c.spec))
			for n := 0; n < len(c.edits); n += 2 {
				f.edit(c.edits[n], c.edits[n+1])
			}
			f.run(f.join)
			if older := int(f.Policy.Status.OlderImage); (len(f.deleted) == 2) != c.rolls || older+len(f.deleted) != 2 {
				t.Errorf("replaced %v, and %d have an older image", f.deleted, older)
			}
		})
	}
}

func TestANewImageRollsWhereTheOperatorWritesNone(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"Kubernetes": func(*fixture) {},
		"Windows":    func(f *fixture) { onOpenShift(f); f.template().Labels[mapi.OSLabel] = "Windows" },
	} {
		f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")}, prepare)
		newImage(f)
		if f.run(f.join); len(f.deleted) != 2 {
			t.Errorf("%s: replaced %v", name, f.deleted)
		}
	}
}

func TestOlderImagesAreReportedAndRollOnRequest(t *testing.T) {
	for name, ask := range map[string]func(*fixture){
		"the field":      func(f *fixture) { f.Policy.Spec.Rollout.ReplaceOnNewImage = true },
		"a restart":      func(f *fixture) { f.Policy.Spec.Rollout.Restart = "now" },
		"another change": func(f *fixture) { f.template().Labels["a"] = "b" },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")}, onOpenShift)
			newImage(f)
			f.run(f.join)
			f.wantDeleted()
			f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonComplete, "2 Machines have an older image")
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "replaceOnNewImage")

			offline := f.Input
			offline.Platform.InfrastructureName = ""
			if differences := Differences(offline); len(differences) > 0 {
				t.Errorf("the console would show %v", differences)
			}

			ask(f)
			f.run(f.join)
			f.wantDeleted("m0", "m1")
			f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonComplete, "every Machine matches")
		})
	}
}

// Up to 4.21, OpenShift's webhook gives a GCP data disk an image.
func TestANewImageDoesNotRollWhatAWebhookAltered(t *testing.T) {
	f := newFixture(t, 0, policySpec{Rollout: rollout("1", "0")}, onOpenShift)
	f.scale(2)
	f.run(func(name string) {
		f.machine(name).Spec.ProviderSpec.Value.Raw = []byte(
			strings.Replace(awsSpec, `"ami"`, `"keyName":"k","ami"`, 1),
		)
		f.join(name)
	})
	newImage(f)
	f.edit(`"ami"`, `"deviceIndex":0,"ami"`) // The operator writes the whole providerSpec again.
	f.run(f.join)
	f.wantDeleted()
}

func TestCorrectingTheImageEndsAStall(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")}, onOpenShift)
	newImage(f)
	f.Policy.Spec.Rollout.Restart = "now"
	f.run(f.fail)
	f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonRolloutStalled, "m2")
	newImage(f)
	f.run(f.join)
	f.wantDeleted("m2", "m0", "m1")
}

func TestAnOlderImageDoesNotProveTheTemplate(t *testing.T) {
	f := newFixture(t, 4, policySpec{Rollout: rollout("1", "2")}, onOpenShift)
	f.Policy.Spec.Rollout.Restart = "now"
	f.rest()
	f.join("m4")
	newImage(f)
	f.run(f.fail)
	f.wantDeleted("m0")
}
