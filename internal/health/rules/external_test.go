package rules

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/mapi/conditions"
)

func (f *fixture) object(text string) *unstructured.Unstructured {
	f.Helper()
	var obj unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &obj); err != nil {
		f.Fatal(err)
	}
	return &obj
}

func (f *fixture) useTemplate() *External {
	f.check.Spec.RemediationTemplate = &corev1.ObjectReference{
		APIVersion: "example.com/v1",
		Kind:       "RebootTemplate",
		Name:       "gently",
	}
	f.Checks[0].External.Template = f.object(
		`{apiVersion: example.com/v1, kind: RebootTemplate, metadata: {name: gently},
  spec: {template: {metadata: {labels: {a: b}, uid: stale}, spec: {tries: 3}}}}`,
	)
	return &f.Checks[0].External
}

func TestRequestIsMadeOnceAndWithdrawnOnRecovery(t *testing.T) {
	f := newFixture(t, 3)
	external := f.useTemplate()
	f.check.Annotations[StrategyAnnotation], f.Machines[0].OwnerReferences = BareMetalStrategy, nil
	f.silenceNodes(1)
	remedies := Decide(f.Input).Remedies
	if len(remedies) != 1 || remedies[0].Method != ByRequest {
		t.Fatalf("got %+v", remedies)
	}
	if diff := cmp.Diff(f.object(`
apiVersion: example.com/v1
kind: Reboot
metadata:
  name: m0
  labels: {a: b}
  annotations:
    machine.openshift.io/cloned-from-name: gently
    machine.openshift.io/cloned-from-groupkind: RebootTemplate.example.com
  ownerReferences: [{apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: m0, uid: m0}]
spec: {tries: 3}`), remedies[0].Request); diff != "" {
		t.Error(diff)
	}

	somebodyElses := f.object(`{apiVersion: example.com/v1, kind: Reboot, metadata: {name: m1}}`)
	external.Requests = []*unstructured.Unstructured{remedies[0].Request, somebodyElses}
	if plan := Decide(f.Input); !plan.Idle() {
		t.Errorf("with the request in place, got %+v", plan)
	}
	f.setReady(0, corev1.ConditionTrue, 0)
	if withdrawn := Decide(f.Input).Withdrawn; len(withdrawn) != 1 || withdrawn[0].GetName() != "m0" {
		t.Errorf("withdrew %v", withdrawn)
	}
	f.Machines[0].Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
	if plan := Decide(f.Input); !plan.Idle() {
		t.Errorf("without authority, got %+v", plan)
	}
}

func TestUnusableTemplateNeverFallsBackToDeletion(t *testing.T) {
	const template, requests = machinev1.ExternalRemediationTemplateAvailable, machinev1.ExternalRemediationRequestAvailable
	for mention, c := range map[string]struct {
		spoil     func(*External)
		condition machinev1.ConditionType
		reason    string
	}{
		"RebootTemplate ns/gently: absent": {func(e *External) { *e = External{TemplateErr: errors.New("absent")} }, template, machinev1.ExternalRemediationTemplateNotFound},
		"no spec.template":                 {func(e *External) { delete(e.Template.Object, "spec") }, template, machinev1.ExternalRemediationTemplateNotFound},
		"forbidden":                        {func(e *External) { e.RequestsErr = errors.New("forbidden") }, requests, machinev1.ExternalRemediationRequestCreationFailed},
	} {
		t.Run(mention, func(t *testing.T) {
			f := newFixture(t, 3)
			c.spoil(f.useTemplate())
			f.fail(0)
			f.run(time.Hour)
			f.wantDeleted(0)
			f.wantCondition(f.check.Status.Conditions, c.condition, c.reason, mention)
			f.wantCondition(f.check.Status.Conditions, conditions.RemediationHeld, c.reason, mention)
		})
	}
}

func TestBareMetalAnnotatesOnceAndDeletesOnlyFailedMachines(t *testing.T) {
	f := newFixture(t, 10)
	f.check.Annotations[StrategyAnnotation] = BareMetalStrategy
	f.silenceNodes(2)
	f.Machines[0].OwnerReferences = nil
	f.Machines[1].Annotations[BareMetalAnnotation] = ""
	f.Machines[2].Annotations[BareMetalAnnotation] = ""
	f.fail(3)
	plan, got := Decide(f.Input), map[string]Method{}
	for _, remedy := range plan.Remedies {
		got[remedy.Machine.Name] = remedy.Method
	}
	if diff := cmp.Diff(map[string]Method{"m0": ByAnnotation, "m3": ByDeletion}, got); diff != "" {
		t.Error(diff)
	}
	if healthy := *plan.Reports[0].Status.CurrentHealthy; healthy != 6 {
		t.Errorf("%d are healthy, want 6", healthy)
	}
}
