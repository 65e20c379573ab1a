package gcp_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/gcesim"
	"github.com/muster/muster/test/conformance"
)

const (
	invisible  = "organisation policy and service perimeters"
	askProject = "POST /sandbox-project:testIamPermissions"
)

func (w world) deny(permissions ...string) {
	for _, permission := range permissions {
		w.Inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: permission})
	}
}

func TestEverythingThatASpecNamesIsChecked(t *testing.T) {
	w := newWorld(t)
	present := w.machine("worker", `
machineType: n1-standard-4
gpus: [{type: nvidia-tesla-t4}]
disks: [{boot: true, image: os, type: pd-ssd}, {image: global/images/family/data}]
targetPools: [api, ingress]`)
	unread := []string{"disks[0].type", "networkInterfaces[0].network", "networkInterfaces[0].subnetwork"}
	w.CheckTemplate(present).Want(t, cloud.NotChecked, unread...)

	w.Grant("compute.diskTypes.get", "compute.networks.get", "compute.subnetworks.get")
	fields := slices.Concat(unread, []string{
		"machineType", "gpus[0].type", "disks[0].image", "disks[1].image", "targetPools[1]", "serviceAccounts[0].email",
	})
	_, calls := w.Record(func() { w.CheckTemplate(present).Want(t, cloud.Held, append(fields, "targetPools[0]")...) })
	wantEqual(t, len(calls), len(fields)+1)
	w.CheckTemplate(w.machine("worker", `
machineType: n1-standard-5
gpus: [{type: missing}]
disks: [{boot: true, image: missing, type: missing}, {image: global/images/family/missing}]
networkInterfaces: [{network: missing, subnetwork: missing, projectID: host-project}]
serviceAccounts: [{email: missing@sandbox-project.iam.gserviceaccount.com, scopes: [all]}]
targetPools: [api, missing]`)).Want(t, cloud.NotHeld, fields...)

	w.CheckTemplate(w.machine("worker", `
disks: [{boot: true, image: os, encryptionKey: {kmsKey: {name: k, keyRing: r, location: global}}}]
serviceAccounts: [{email: 1-compute@developer.gserviceaccount.com, scopes: [all]}]
resourceManagerTags: [{parentID: "1", key: a, value: b}]`)).
		Want(t, cloud.NotChecked, "disks[0].encryptionKey", "serviceAccounts[0].email", "resourceManagerTags")
}

func TestAnUnknownZoneAndAnObsoleteImageAreNamed(t *testing.T) {
	w := newWorld(t)
	w.reply("GET /images/old", http.StatusOK, `{"name": "old", "deprecated": {"state": "OBSOLETE"}}`)
	w.CheckTemplate(w.machine("worker", `{zone: us-central1-aa, disks: [{boot: true, image: old}]}`)).
		Want(t, cloud.NotHeld, "zone", "disks[0].image")
}

func TestTheCheckedPermissionsAreThoseThatALifeNeeds(t *testing.T) {
	w := newWorld(t)
	w.Grant("compute.instanceGroups.use", "compute.subnetworks.list")
	existing := w.running(w.machine("existing", ""))
	m := w.master("master-0", `
targetPools: [api]
networkInterfaces: [{subnetwork: shared, projectID: host-project, publicIP: true}]
resourceManagerTags: [{parentID: "1", key: a, value: b}]`)
	checks := w.CheckPermissions(m, &existing)
	checks.Want(t, cloud.NotChecked, "resourcemanager.tagValueBindings.create", invisible)
	named := checks.With(cloud.Held)

	var unproved []string
	for _, permission := range named {
		w.deny(permission)
		switch c := w.CheckPermissions(m, &existing).Of(permission); {
		case c.Outcome == cloud.Held || c.Temporary:
			t.Errorf("a denial gave %+v", c)
		case c.Outcome == cloud.NotChecked:
			unproved = append(unproved, permission)
		}
		w.Model.Clear(nil)
	}
	wantEqual(t, unproved, []string{
		"compute.disks.create", "compute.disks.setLabels", "compute.disks.createTagBinding",
		"compute.images.useReadOnly", "compute.instanceGroups.create", "compute.instanceGroups.use",
		"compute.regionBackendServices.update", "compute.healthChecks.useReadOnly",
		"compute.regionHealthChecks.useReadOnly",
	})

	w.deny(slices.DeleteFunc(gcesim.OpenShiftRole(), func(p string) bool { return slices.Contains(named, p) })...)
	life := w.Life(m)
	life.Create()
	life.Delete()
}

func TestAGrantBelowTheProjectIsNoFailure(t *testing.T) {
	w := newWorld(t)
	m := w.machine("worker", "")
	existing := w.running(m)
	w.reply(askProject, http.StatusOK, `{"permissions": ["compute.zoneOperations.get"]}`)
	checks := w.CheckPermissions(m, &existing)
	checks.Want(t, cloud.NotHeld)
	checks.Want(t, cloud.NotChecked, "compute.instances.create", "compute.disks.create", "compute.disks.setLabels",
		"compute.subnetworks.use", invisible)

	gone := cloud.Instance{Name: "gone", Place: zone}
	for _, instance := range []*cloud.Instance{nil, &gone} {
		checks := w.CheckPermissions(m, instance)
		checks.Want(t, cloud.NotHeld)
		if c := checks.Of("compute.instances.delete"); !strings.Contains(c.Detail, "not granted on the whole") {
			t.Errorf("got %+v, want what the project said", c)
		}
	}
}

func TestWithoutResourceManagerTheResourcesAreAsked(t *testing.T) {
	for name, c := range map[string]struct {
		status     int
		body, want string
	}{
		"disabled": {http.StatusForbidden, `{"error": {"code": 403, "status": "PERMISSION_DENIED",
			"message": "Cloud Resource Manager API has not been used in project 1 before or it is disabled."}}`, "disabled"},
		"an endpoint for Compute Engine alone": {http.StatusNotFound, "<html>", "404"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			m := w.machine("worker", "")
			existing := w.running(m)
			w.reply(askProject, c.status, c.body)
			w.deny("compute.instances.delete", "compute.instances.create", "compute.machineTypes.get")
			checks := w.CheckPermissions(m, &existing)
			checks.Want(t, cloud.NotHeld, "compute.instances.delete", "compute.machineTypes.get")
			if !strings.Contains(checks.Of("compute.instances.create").Detail, c.want) || checks.Temporary() {
				t.Errorf("want the cause named, and nothing temporary:\n%s", checks)
			}
		})
	}
}

// Muster runs Machines without IAM and Resource Manager, so a network that admits only Compute Engine is no fault.
func TestOnlyComputeEngineMustBeInReach(t *testing.T) {
	w := newWorld(t)
	m := w.machine("worker", "")
	existing := w.running(m)
	checksWithout := func(pathPrefix string) conformance.Checks {
		w.script(func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasPrefix(r.URL.Path, pathPrefix) {
				panic(http.ErrAbortHandler)
			}
			return false
		})
		return slices.Concat(w.CheckTemplate(m), w.CheckPermissions(m, &existing))
	}
	w.deny("compute.instances.delete")
	checks := checksWithout("/v1/")
	checks.Want(t, cloud.NotHeld, "compute.instances.delete")
	for _, subject := range []string{"serviceAccounts[0].email", "compute.instances.create"} {
		if c := checks.Of(subject); c.Outcome != cloud.NotChecked || !strings.Contains(c.Detail, "out of reach") {
			t.Errorf("got %+v, want it not checked, with the cause", c)
		}
	}
	if checks.Temporary() {
		t.Errorf("want nothing temporary:\n%s", checks)
	}
	if checks := checksWithout("/compute/"); !checks.Temporary() {
		t.Errorf("want Compute Engine's silence to be temporary:\n%s", checks)
	}
}

// The test's own server is the proxy and refuses every tunnel, and tests can dial nothing but loopback.
func TestChecksReachEveryServiceByTheSameRoute(t *testing.T) {
	w := newWorld(t)
	var mu sync.Mutex
	var hosts []string
	w.script(func(rw http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path != "/token" {
			hosts = append(hosts, r.Host)
		}
		if r.Method == http.MethodConnect {
			rw.WriteHeader(http.StatusForbidden)
		}
		return r.Method == http.MethodConnect
	})
	m, proxy := w.machine("worker", ""), w.Env["MUSTER_GCP_ENDPOINT"]
	m.Platform.Egress = cloud.Egress{HTTPProxy: proxy, HTTPSProxy: proxy}
	access := w.key()
	access.Platform = m.Platform
	reached := func() (conformance.Checks, []string) {
		a, err := w.Provider.Connect(t.Context(), access)
		must(t, err)
		checks := slices.Concat(cloud.CheckTemplate(t.Context(), a, m), cloud.CheckPermissions(t.Context(), a, m, nil))
		mu.Lock()
		defer mu.Unlock()
		seen := slices.Compact(slices.Sorted(slices.Values(hosts)))
		hosts = nil
		return checks, seen
	}

	w.Env["MUSTER_GCP_ENDPOINT"] = "http://own.invalid"
	_, seen := reached()
	wantEqual(t, seen, []string{"own.invalid"})

	w.Env["MUSTER_GCP_ENDPOINT"], w.Env["GOOGLE_CLOUD_UNIVERSE_DOMAIN"] = "", "dedicated.invalid"
	var key map[string]string
	must(t, json.Unmarshal(access.Secret["service_account.json"], &key))
	key["universe_domain"], key["token_uri"] = "dedicated.invalid", "https://oauth2.dedicated.invalid/token"
	file, err := json.Marshal(key)
	must(t, err)
	access.Secret = secretOf(string(file))
	_, seen = reached()
	wantEqual(t, seen, []string{
		"cloudresourcemanager.dedicated.invalid:443", "compute.dedicated.invalid:443", "iam.dedicated.invalid:443",
	})

	w.Env["MUSTER_LOOPBACK_ONLY"] = "true"
	checks, seen := reached()
	wantEqual(t, seen, nil)
	for _, subject := range []string{"machineType", "serviceAccounts[0].email", "compute.instances.create"} {
		if c := checks.Of(subject); !strings.Contains(c.Detail, "outside the sandbox") {
			t.Errorf("got %+v, want it stopped", c)
		}
	}
}
