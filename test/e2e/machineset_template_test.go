package e2e

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestAnEmptySetSaysWhetherItsTemplateCouldLaunch(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 0)
	editAWS(w, &set.Spec.Template.Spec, func(c *machinev1.AWSMachineProviderConfig) {
		c.AMI = machinev1.AWSResourceReference{ID: new("ami-missing")}
		c.UserDataSecret.Name = "later"
	})
	w.Create(set)
	await := func(reason string, mentions ...string) {
		t.Helper()
		w.awaitSaying(set, &set.Status.Conditions, conditions.TemplateValid, reason, mentions...)
	}
	await(conditions.TemplateBroken, "ami: ", "ami-missing", "userDataSecret: ")
	w.awaitEvent(set, conditions.TemplateBroken)
	w.cliSaid(harness.Output(t, w.cliCommand("get", "sets")), "Template cannot launch")
	w.cliSaid(harness.Output(t, w.cliCommand("explain", "machineset", set.Name)), "Template cannot launch",
		"ami-missing")

	w.Update(set, func() {
		editAWS(w, &set.Spec.Template.Spec, func(c *machinev1.AWSMachineProviderConfig) { c.AMI.ID = new("ami-0123") })
	})
	w.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "later"},
		StringData: map[string]string{mapi.UserDataKey: "boot"}})
	await(conditions.TemplateResolves, "could not check iamInstanceProfile")
	for _, cloud := range harness.Clouds {
		set = w.MachineSet(cloud, string(cloud), 0)
		w.Create(set)
		await(conditions.TemplateResolves)
	}
	for _, call := range w.Calls() {
		if call.Mutating || call.DryRun {
			t.Errorf("the checks called %s", call.Action)
		}
	}
}
