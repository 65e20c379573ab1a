package rules_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// bareMachine is a Machine of a cloud's example set, with no size and no Secrets.
func bareMachine(t *testing.T, name string) *machinev1.Machine {
	t.Helper()
	var set machinev1.MachineSet
	bare := template(
		`instanceType: null, vmSize: null, machineType: null, credentialsSecret: null, userDataSecret: null`,
	)
	if err := json.Unmarshal(example(t, name, bare), &set); err != nil {
		t.Fatal(err)
	}
	return mapi.NewMachine(&set)
}

func TestAControllerGivesTheWebhooksDefaultsOnceAndTheyMatchTheTemplate(t *testing.T) {
	for _, name := range []string{"aws", "azure", "gcp"} {
		for _, existing := range []string{"credentials", "user-data", "-", "no Secret"} {
			r, m := plain(), bareMachine(t, name)
			r.Cluster.HasSecret = func(ref cloud.SecretRef) (bool, error) {
				return strings.Contains(ref.Name, existing), nil
			}
			got, err := r.WithDefaults(m)
			if err != nil {
				t.Fatal(err)
			}
			given, _ := json.Marshal(m)
			stored, _ := json.Marshal(got)
			wantJSON(t, stored, r.Default(rules.Machine, given))
			if again, _ := r.WithDefaults(got); again != got || r.CheckLaunch(got) != nil {
				t.Errorf("%s with %q: it changes again, or is refused: %v", name, existing, r.CheckLaunch(got))
			}
			from := cloud.Machine{Namespace: m.Namespace, Name: "set", ClusterID: "sandbox",
				ProviderSpec: m.Spec.ProviderSpec.Value.Raw}
			if !cloud.Matches(r.Providers.Named(name).(cloud.Varier), from, got.Spec.ProviderSpec.Value.Raw) {
				t.Errorf("%s with %q: the defaults put the Machine out of date", name, existing)
			}
		}
	}
}

func TestAnUnreadableSecretDoesNotSelectTheControllersIdentity(t *testing.T) {
	r := plain()
	r.Cluster.HasSecret = func(cloud.SecretRef) (bool, error) { return false, errors.New("timeout") }
	if _, err := r.WithDefaults(bareMachine(t, "aws")); err == nil ||
		!strings.Contains(err.Error(), "aws-cloud-credentials") {
		t.Errorf("got %v", err)
	}
}

func TestEverySignOfTheControlPlaneRulesOutADedicatedHost(t *testing.T) {
	for sign, controlPlane := range map[string]bool{
		`metadata: {labels: {` + mapi.RoleLabel + `: worker}}`:                    false,
		`metadata: {labels: {` + mapi.RoleLabel + `: control-plane}}`:             true,
		`metadata: {labels: {` + mapi.MachineTypeLabel + `: control-plane}}`:      true,
		`spec: {metadata: {labels: {node-role.kubernetes.io/control-plane: ""}}}`: true,
	} {
		raw := example(t, "aws", `spec: {template: {`+sign+`}}`, template(`placement: {tenancy: host}`))
		if err := plain().Validate(rules.MachineSet, raw, nil).Err(); (err != nil) != controlPlane {
			t.Errorf("%s: the webhook says %v", sign, err)
		}
		var set machinev1.MachineSet
		if err := json.Unmarshal(raw, &set); err != nil {
			t.Fatal(err)
		}
		if err := plain().CheckLaunch(mapi.NewMachine(&set)); (err != nil) != controlPlane {
			t.Errorf("%s: the controller's check says %v", sign, err)
		}
	}
}
