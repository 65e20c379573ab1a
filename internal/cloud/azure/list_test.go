package azure

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
	"github.com/muster/muster/test/conformance"
)

func TestPowerAndProvisioningStates(t *testing.T) {
	for _, c := range []struct {
		provisioning, power string
		state               cloud.State
		raw                 string
	}{
		{creating, "stopped", cloud.Starting, "Creating"},
		{creating, "", cloud.Starting, "Creating"},
		{succeeded, "running", cloud.Running, "Running"},
		{succeeded, "deallocated", cloud.Stopped, "Deallocated"},
		{succeeded, "", cloud.Indeterminate, "Unknown"},
		{succeeded, "novel", cloud.Indeterminate, "Unknown"},
		{"updating", "running", cloud.Running, "Updating"},
		{"migrating", "", cloud.Indeterminate, "Migrating"},
		{failed, "running", cloud.Running, "Running"},
		{failed, "deallocated", cloud.Broken, "Deallocated"},
		{failed, "", cloud.Broken, "Failed"},
		{deleting, "running", cloud.Terminating, "Deleting"},
		{"", "", cloud.Indeterminate, "Unknown"},
	} {
		if s := (status{provisioning: c.provisioning, power: c.power}); s.state() != c.state || s.raw() != c.raw {
			t.Errorf("%s/%s is %s (%s), want %s (%s)", c.provisioning, c.power, s.state(), s.raw(), c.state, c.raw)
		}
	}
}

func TestAFailedUpdateIsNoFailedLaunch(t *testing.T) {
	r := newRig(t, armsim.Options{})
	id := r.boot(r.Machine("worker-a", plain)).ID
	want := func(quirks armsim.Quirks, state cloud.State) {
		t.Helper()
		must(t, armsim.SetQuirks(r.Model, id, quirks))
		if i := r.listed("sandbox", id); i.State != state || i.LaunchFailure != nil ||
			(i.Reason == "") != quirks.FailedUpdate.IsZero() {
			t.Errorf("with %+v got %+v, want it %s with no LaunchFailure", quirks, i, state)
		}
	}
	want(armsim.Quirks{NoListedPower: true}, cloud.Indeterminate)
	want(armsim.Quirks{FailedUpdate: r.Model.Now()}, cloud.Running)
	want(armsim.Quirks{FailedUpdate: r.Model.Now(), NoListedPower: true}, cloud.Running)

	must(t, r.Model.Stop(id, cloudsim.ByConsole))
	r.Advance(2 * creationWindow)
	want(armsim.Quirks{FailedUpdate: r.Model.Now()}, cloud.Broken)
}

func TestASettledFleetCostsOneListOfStatuses(t *testing.T) {
	r := newRig(t, armsim.Options{PageSize: 4})
	r.Inject(cloudsim.Fault{Kind: cloudsim.LateFailure, Count: 1})
	var last cloud.Instance
	for n := range 10 {
		last = r.boot(r.Machine(fmt.Sprint("worker-", n), with(`publicIP: true`)))
	}
	cost := func() int {
		_, calls := r.Record(func() { last = r.listed("sandbox", last.ID) })
		return len(calls)
	}
	if got := cost(); got != 3 {
		t.Errorf("a settled fleet of three pages cost %d calls", got)
	}
	must(t, r.Model.Stop(last.ID, cloudsim.ByConsole))
	if got := cost(); got != 12 || last.State != cloud.Stopped {
		t.Errorf("a change cost %d calls and showed as %s; want three pages of four lists, and stopped", got,
			last.State)
	}
}

func TestListTellsAReplacementFromItsNamesake(t *testing.T) {
	r := newRig(t, armsim.Options{})
	m := r.Machine("worker-a", plain)
	r.end(r.boot(m))
	replacement, err := r.launch(m)
	must(t, err)
	r.Advance(conformance.Step)
	if got := r.listed("sandbox", replacement.ID); got.Token != replacement.Token {
		t.Errorf("the replacement shows with the token %s", got.Token)
	}
}

func TestAddresses(t *testing.T) {
	r := newRig(t, armsim.Options{})
	want := []corev1.NodeAddress{
		{Type: corev1.NodeHostName, Address: "worker-a"},
		{Type: corev1.NodeInternalDNS, Address: "worker-a"},
		{Type: corev1.NodeInternalDNS, Address: "worker-a.sandbox.bx.internal.cloudapp.net"},
		{Type: corev1.NodeInternalIP, Address: "10.0.0.6"},
		{Type: corev1.NodeInternalIP, Address: "fd00::1:0:2"},
		{Type: corev1.NodeExternalIP, Address: "198.18.0.2"},
		{Type: corev1.NodeExternalDNS, Address: "sandbox-worker-a.eastus.cloudapp.azure.com"},
	}
	got := r.boot(r.Machine("worker-a", with(`{publicIP: true, subnet: dual, resourceGroup: Mixed-Case}`)))
	if diff := cmp.Diff(want, got.Addresses); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if want := "azure://" + home + "/resourceGroups/mixed-case/providers/" + vmType +
		"/worker-a"; got.ProviderID != want {
		t.Errorf("the providerID is %s, want %s", got.ProviderID, want)
	}
}

func TestTheOldClusterTagCounts(t *testing.T) {
	r := newRig(t, armsim.Options{})
	old, err := armsim.LaunchOriginal(r.Model, armsim.Original{Name: "worker-a"})
	must(t, err)
	must(t, r.Model.Tag(old.ID, map[string]string{"kubernetes.io-cluster-sandbox": "owned"}))
	r.listed("sandbox", old.ID)
}

func TestOnlyAFinishedDeletionIsProof(t *testing.T) {
	r := newRig(t, armsim.Options{})
	i := r.boot(r.Machine("worker-a", plain))
	lookUp := func(ref cloud.Ref) []cloud.Instance {
		ref.Name = i.Name
		found, err := r.account.Lookup(t.Context(), []cloud.Ref{ref})
		must(t, err)
		return found
	}
	must(t, r.account.Terminate(t.Context(), i))
	r.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads})
	if found := lookUp(cloud.Ref{ID: i.ID}); len(found) > 0 {
		t.Errorf("a deletion in progress gave %+v", found)
	}
	r.Advance(conformance.Step)
	for _, ref := range []cloud.Ref{{ID: i.ID}, {Token: i.Token}} {
		if found := lookUp(ref); len(found) != 1 || found[0].State != cloud.Terminated || !ref.Matches(found[0]) {
			t.Errorf("Lookup(%+v) = %+v, want the tombstone", ref, found)
		}
	}
	if found := lookUp(cloud.Ref{ProviderID: i.ProviderID}); len(found) > 0 {
		t.Errorf("a providerID, which a namesake shares, gave %+v", found)
	}
}

func TestLookupKeepsWithinTheQuotaOfOneVM(t *testing.T) {
	r := newRig(t, armsim.Options{})
	untagged, err := armsim.LaunchOriginal(r.Model, armsim.Original{Name: "master-0"})
	must(t, err)
	start := time.Now()
	for range 60 {
		found, err := r.account.Lookup(t.Context(), []cloud.Ref{{ProviderID: untagged.ProviderID}})
		if err != nil || len(found) != 1 {
			t.Fatalf("got %+v, %v", found, err)
		}
	}
	reads := len(r.Model.Calls(func(c cloudsim.Call) bool { return c.ReadsInstances }))
	if allowed := 36 + int(12*time.Since(start).Minutes()); reads > allowed {
		t.Errorf("read the VM %d times, and Compute allows %d", reads, allowed)
	}
}

// Azure does not document what the list of statuses holds besides them.
func TestAListOfStatusesNeedsNoVMID(t *testing.T) {
	r := newRigOn(t, func(m *cloudsim.Model) cloudsim.Simulator {
		front := armsim.New(m)
		return interposed{front, func(w http.ResponseWriter, r *http.Request) bool {
			if !r.URL.Query().Has("statusOnly") {
				return false
			}
			reply := httptest.NewRecorder()
			front.ServeHTTP(reply, r)
			_, _ = fmt.Fprint(w, strings.ReplaceAll(reply.Body.String(), `"vmId"`, `"other"`))
			return true
		}}
	})
	i := r.boot(r.Machine("worker-a", plain))
	_, calls := r.Record(func() { i = r.listed("sandbox", i.ID) })
	if i.State != cloud.Running || len(calls) != 1 {
		t.Errorf("it is %s after %d calls, want it running after one", i.State, len(calls))
	}
}
