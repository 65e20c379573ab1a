package azure

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
)

const (
	gallery   = "/resourceGroups/sandbox-rg/providers/Microsoft.Compute/galleries/"
	invisible = "deny assignments, locks and Azure Policy"
)

// naming returns a spec in which every resource has this name.
func naming(name string) string {
	return with(strings.NewReplacer("NAME", name, "KEYS", homeRG+encryptionSetType+"/"+name).Replace(`
zone: null
availabilitySet: NAME
capacityReservationGroupID: ` + homeRG + reservationGroupType + `/NAME
image: {resourceID: ` + gallery + `g/images/NAME/versions/1.0.0}
subnet: NAME
publicIP: true
publicLoadBalancer: NAME
natRule: 1
internalLoadBalancer: NAME-internal
securityGroup: NAME
applicationSecurityGroups: [web, NAME]
managedIdentity: NAME
osDisk: {managedDisk: {diskEncryptionSet: {id: KEYS}}}
dataDisks: [{nameSuffix: a, diskSizeGB: 4, deletionPolicy: Delete, managedDisk: {diskEncryptionSet: {id: KEYS}}}]`))
}

func TestEverythingThatASpecNamesIsChecked(t *testing.T) {
	fields := []string{
		"availabilitySet", "capacityReservationGroupID", "image.resourceID", "subnet", "publicLoadBalancer",
		"internalLoadBalancer", "securityGroup", "applicationSecurityGroups[1]", "managedIdentity",
		"osDisk.managedDisk.diskEncryptionSet.id", "dataDisks[0].managedDisk.diskEncryptionSet.id",
	}
	r := newRig(t, armsim.Options{Sovereign: true})
	r.CheckTemplate(r.Machine("worker", naming("missing"))).Want(t, cloud.NotHeld, fields...)
	_, calls := r.Record(func() {
		r.CheckTemplate(r.Machine("worker", naming("present"))).Want(t, cloud.Held,
			append(fields, "resourceGroup", "vmSize", "natRule", "applicationSecurityGroups[0]")...)
	})
	if len(calls) > len(fields)+3 {
		t.Errorf("made more than one call for each resource: %v", calls)
	}

	stock := newStockRig(t, armsim.Options{})
	stock.CheckTemplate(stock.Machine("worker", naming("present"))).
		Want(t, cloud.NotChecked, "capacityReservationGroupID", "managedIdentity")
}

func TestATemplatesMistakeIsNamed(t *testing.T) {
	r := newRig(t, armsim.Options{})
	byID := func(id string) string { return `image: {resourceID: ` + id + `}` }
	for patch, fields := range map[string][]string{
		`image: {version: latest}`:                                       nil,
		byID(gallery + "g/images/i/versions/latest"):                     nil,
		byID(gallery + "g/images/i"):                                     nil,
		byID(elsewhere + "Microsoft.Compute/images/i"):                   nil,
		byID(homeRG + "Microsoft.Compute/images/missing"):                {"image.resourceID"},
		byID(gallery + "missing/images/i/versions/latest"):               {"image.resourceID"},
		byID(gallery + "g/images/i/versions/missing"):                    {"image.resourceID"},
		`image: {version: latest, sku: missing}`:                         {"image"},
		`{vmSize: Standard_Nothing, vnet: missing}`:                      {"vmSize", "subnet"},
		`{vmSize: Standard_B2s, acceleratedNetworking: true, zone: "7"}`: {"acceleratedNetworking", "zone"},
		`{publicLoadBalancer: sandbox, natRule: 9}`:                      {"natRule"},
		`resourceGroup: missing-rg`:                                      {"resourceGroup"},
		`networkResourceGroup: missing-rg`:                               {"subnet"},
		`location: missing`:                                              {"location", "image"},
	} {
		checks := r.CheckTemplate(r.Machine("worker", with(patch)))
		if checks.Want(t, cloud.NotHeld, fields...); checks.Temporary() {
			t.Errorf("%s gave:\n%s", patch, checks)
		}
	}
}

// answering returns a rig with OpenShift's role, in which the paths with these suffixes have these bodies.
func answering(t *testing.T, bodies map[string]string) *rig {
	return newInterposedRig(t, func(_ *cloudsim.Model, w http.ResponseWriter, r *http.Request) bool {
		for suffix, body := range bodies {
			if strings.HasSuffix(r.URL.Path, suffix) {
				_, _ = fmt.Fprint(w, strings.ReplaceAll(body, "HOST", r.Host))
				return true
			}
		}
		return false
	})
}

func TestASizeMustBeOfferedInTheZone(t *testing.T) {
	r := answering(t, map[string]string{"/skus": `{"value": [
		{"resourceType": "virtualMachines", "name": "Standard_D4s_v3", "locationInfo": [{"zones": ["2"]}]},
		{"resourceType": "virtualMachines", "name": "Standard_D8s_v3", "locationInfo": [{"zones": ["1", "2"]}]}]}`})
	r.CheckTemplate(r.Machine("worker", plain)).Want(t, cloud.NotHeld, "zone")
}

func TestTheCheckedActionsAreExactlyThoseThatALifeNeeds(t *testing.T) {
	t.Parallel()
	for _, spec := range []string{plain, subject.Rich, naming("present")} {
		r := newRig(t, armsim.Options{})
		m := r.Machine("worker-a", spec)
		checks := r.CheckPermissions(m, nil)
		checks.Want(t, cloud.NotChecked, invisible)
		named := checks.With(cloud.Held)
		for _, action := range named {
			r.Inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: action})
			r.CheckPermissions(m, nil).Want(t, cloud.NotHeld, action)
			r.Model.Clear(nil)
		}
		for _, action := range armsim.AllActions() {
			if !slices.Contains(named, action) {
				r.Inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: action})
			}
		}
		life := r.Life(m)
		life.Create()
		life.Delete()
		r.WantNothingLeft()
	}
}

const permissionsPath = "/providers/Microsoft.Authorization/permissions"

func TestRolesAreReadAsAzureEvaluatesThem(t *testing.T) {
	r := answering(t, map[string]string{
		"sandbox-rg" + permissionsPath: `{"nextLink": "https://HOST/more", "value": [
			{"actions": ["*"], "notActions": ["microsoft.compute/*/DELETE", "Microsoft.Network/*"]}]}`,
		"/more": `{"value": [{"actions": ["MICROSOFT.NETWORK/networkInterfaces/*", "*/read", "Microsoft.Compute/disks"]},
			{"actions": ["Microsoft.Compute/virtualMachines/delete"], "dataActions": ["*"]}]}`,
		// This role is assigned on the subnet alone.
		"/subnets/sandbox-worker-subnet" + permissionsPath: `{"value": [{"actions": ["*/join/action"]}]}`,
		"/subnets/other" + permissionsPath:                 `{"value": []}`,
	})
	r.CheckPermissions(r.Machine("worker", plain), nil).Want(t, cloud.NotHeld, diskType+"/delete")
	r.CheckPermissions(r.Machine("worker", with(`subnet: other`)), nil).
		Want(t, cloud.NotHeld, diskType+"/delete", subnetType+"/join/action")
}

func TestWithoutAListOfPermissionsOnlyReadsAreChecked(t *testing.T) {
	r := newStockRig(t, armsim.Options{})
	const list = "Microsoft.Authorization/permissions/read"
	r.Inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: list})
	checks := r.CheckPermissions(r.Machine("worker", with(`networkResourceGroup: hub`)), nil)
	checks.Want(t, cloud.Held, vmType+"/read", "Microsoft.Compute/skus/read")
	checks.Want(t, cloud.NotHeld, subnetType+"/read")
	if c := checks.Of(vmType + "/write"); !strings.Contains(c.Detail, list) || checks.Temporary() {
		t.Errorf("want the missing permission named, and nothing temporary:\n%s", checks)
	}
}
