package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// imageWithoutUEFI is the image of OpenShift 4.8 in Google's marketplace.
const imageWithoutUEFI = "projects/redhat-marketplace-public/global/images/redhat-coreos-ocp-48-x86-64-202210040145"

var unshielded = machinev1.GCPShieldedInstanceConfig{
	SecureBoot: "Disabled", VirtualizedTrustedPlatformModule: "Disabled", IntegrityMonitoring: "Disabled",
}

func (w world) bootWithoutUEFI(spec *machinev1.MachineSpec) {
	harness.EditProviderSpec(w.Tenant, spec, func(s *machinev1.GCPMachineProviderSpec) {
		s.Disks[0].Image, s.ShieldedInstanceConfig = imageWithoutUEFI, machinev1.GCPShieldedInstanceConfig{}
	})
}

func (w world) shieldingOf(m *machinev1.Machine) machinev1.GCPShieldedInstanceConfig {
	var spec machinev1.GCPMachineProviderSpec
	w.must(json.Unmarshal(m.Spec.ProviderSpec.Value.Raw, &spec))
	return spec.ShieldedInstanceConfig
}

func TestShieldingIsStoredAsOffWithoutUEFIAndOutdatesNothing(t *testing.T) {
	w := newWorld(t)
	set := w.MachineSet(cloudsim.GCP, "set", 1)
	w.bootWithoutUEFI(&set.Spec.Template.Spec)
	g := w.startGoverned(cloudsim.GCP, set, rolling())
	m := &g.settle()[0]
	if got := w.shieldingOf(m); got != unshielded {
		t.Fatalf("the Machine stores %+v", got)
	}
	for _, c := range m.Status.Conditions {
		if strings.Contains(c.Message, "edited") {
			t.Errorf("the Machine reports %s", c.Message)
		}
	}

	// After an edit, the template's fingerprint no longer vouches for the Machine, so the specs are compared.
	// The second edit is the one that the original makes to such a template.
	values, err := json.Marshal(unshielded)
	w.must(err)
	for _, shielding := range []string{`{"secureBoot": "Disabled"}`, string(values)} {
		w.Update(set, func() { w.setKey(&set.Spec.Template.Spec, "shieldedInstanceConfig", shielding) })
		if now := g.settle()[0]; now.UID != m.UID || g.policy.Status.Outdated != 0 {
			t.Fatalf("with %s the set has %s, and the status %+v", shielding, now.Name, g.policy.Status)
		}
	}
	w.requireLaunches(1)
}

func TestShieldingIsStoredAfterACrashDuringTheLaunch(t *testing.T) {
	w := newWorld(t)
	muster := w.StartMuster()
	m := w.Machine(cloudsim.GCP, "old")
	w.bootWithoutUEFI(&m.Spec)
	w.Create(m)
	w.awaitLaunches(1)
	muster.Kill()
	muster.Start()
	w.AwaitPhase(m, machinev1.PhaseRunning)
	if got := w.shieldingOf(m); got != unshielded || len(w.Instances()) != 1 {
		t.Errorf("the Machine stores %+v, and has the instances %+v", got, w.Instances())
	}
}

func TestAMachineRunsWhereItsShieldingCannotBeStored(t *testing.T) {
	w := newWorld(t)
	w.StartMuster(w.Proxy(func(forward *httputil.ReverseProxy) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.Method == http.MethodPatch && bytes.Contains(body, []byte(`"providerSpec":`)) {
				http.Error(rw, "providerSpecs are frozen", http.StatusForbidden)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			forward.ServeHTTP(rw, r)
		}
	}))
	m := w.Machine(cloudsim.GCP, "frozen")
	w.bootWithoutUEFI(&m.Spec)
	w.running(m)
	if got := w.shieldingOf(m); got == unshielded {
		t.Error("the write was not refused")
	}
}
