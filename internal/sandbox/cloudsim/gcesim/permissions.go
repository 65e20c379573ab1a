package gcesim

import (
	"net/http"
	"slices"
	"strings"
)

// openShiftRole is what machine-api-operator's CredentialsRequest asks for on Google Cloud.
var openShiftRole = strings.Fields(`
	compute.acceleratorTypes.get compute.acceleratorTypes.list
	compute.disks.create compute.disks.createTagBinding compute.disks.setLabels
	compute.globalOperations.get compute.globalOperations.list
	compute.healthChecks.useReadOnly compute.regionHealthChecks.useReadOnly
	compute.images.get compute.images.getFromFamily compute.images.useReadOnly
	compute.instanceGroups.create compute.instanceGroups.delete compute.instanceGroups.get
	compute.instanceGroups.list compute.instanceGroups.update
	compute.instances.create compute.instances.createTagBinding compute.instances.delete compute.instances.get
	compute.instances.list compute.instances.setLabels compute.instances.setMetadata
	compute.instances.setServiceAccount compute.instances.setTags compute.instances.update compute.instances.use
	compute.machineTypes.get compute.machineTypes.list
	compute.projects.get
	compute.regionBackendServices.create compute.regionBackendServices.get compute.regionBackendServices.update
	compute.regions.get compute.regions.list
	compute.subnetworks.use compute.subnetworks.useExternalIp
	compute.targetPools.addInstance compute.targetPools.delete compute.targetPools.get
	compute.targetPools.removeInstance
	compute.zoneOperations.get compute.zoneOperations.list
	compute.zones.get compute.zones.list
	iam.serviceAccounts.actAs iam.serviceAccounts.get iam.serviceAccounts.list
	resourcemanager.tagValues.get resourcemanager.tagValues.list
	serviceusage.quotas.get serviceusage.services.get serviceusage.services.list`)

// OpenShiftRole returns the permissions of that role.
func OpenShiftRole() []string { return slices.Clone(openShiftRole) }

// methodPermissions has the methods whose permission is not named after them.
var methodPermissions = map[string]string{
	"instances.insert":                   "compute.instances.create",
	"instances.aggregatedList":           "compute.instances.list",
	"imageFamilyViews.get":               "compute.images.getFromFamily",
	"instanceGroups.insert":              "compute.instanceGroups.create",
	"instanceGroups.listInstances":       "compute.instanceGroups.list",
	"instanceGroups.addInstances":        "compute.instanceGroups.update",
	"instanceGroups.removeInstances":     "compute.instanceGroups.update",
	"regionBackendServices.patch":        "compute.regionBackendServices.update",
	"instances.testIamPermissions":       "compute.instances.list",
	"subnetworks.testIamPermissions":     "compute.subnetworks.list",
	"serviceAccounts.get":                "iam.serviceAccounts.get",
	"serviceAccounts.testIamPermissions": noPermission,
	"projects.testIamPermissions":        noPermission,
}

// noPermission is the permission of a method that any caller may use.
const noPermission = ""

// A need is a permission on a resource.
type need struct{ permission, resource string }

// methodNeed returns what a method needs whatever its body says.
func methodNeed(rt route, r *request) need {
	permission, ok := methodPermissions[rt.action]
	if !ok {
		permission = "compute." + rt.action
	}
	if r.PathValue("name") == "" {
		return need{permission, "projects/" + r.project}
	}
	return need{permission, strings.TrimPrefix(r.URL.Path, "/compute/v1/")}
}

func (sim *simulator) permits(s scope, permission string) bool {
	return sim.model.Permits(s.account, permission, slices.Contains(openShiftRole, permission))
}

// authorise refuses a call for the first permission that the account lacks.
func (sim *simulator) authorise(s scope, needs ...need) *refusal {
	for _, n := range needs {
		if n.permission != noPermission && !sim.permits(s, n.permission) {
			return refuse(http.StatusForbidden, "forbidden", "Required '%s' permission for '%s'", n.permission,
				n.resource)
		}
	}
	return nil
}

// needs returns the permissions that the fields of an insert need.
func (in insertion) needs() []need {
	var all []need
	add := func(used bool, permission, resource string) {
		if used {
			all = append(all, need{permission, resource})
		}
	}
	instance := in.path("instances", in.GetName())
	add(len(in.GetLabels()) > 0, "compute.instances.setLabels", instance)
	add(len(in.GetMetadata().GetItems()) > 0, "compute.instances.setMetadata", instance)
	add(len(in.GetTags().GetItems()) > 0, "compute.instances.setTags", instance)
	add(len(in.GetParams().GetResourceManagerTags()) > 0, "compute.instances.createTagBinding", instance)
	add(in.GetDeletionProtection(), "compute.instances.setDeletionProtection", instance)
	for _, account := range in.GetServiceAccounts() {
		add(true, "compute.instances.setServiceAccount", instance)
		add(true, "iam.serviceAccounts.actAs", "projects/"+in.project+"/serviceAccounts/"+account.GetEmail())
	}
	for n, attached := range in.GetDisks() {
		disk, params := in.diskPath(n), attached.GetInitializeParams()
		add(true, "compute.disks.create", disk)
		add(len(params.GetLabels()) > 0, "compute.disks.setLabels", disk)
		add(len(params.GetResourceManagerTags()) > 0, "compute.disks.createTagBinding", disk)
		add(params.GetSourceImage() != "", "compute.images.useReadOnly", in.relative(params.GetSourceImage()))
	}
	for _, nic := range in.GetNetworkInterfaces() {
		subnet := in.relative("regions/" + in.region + "/subnetworks/default")
		if nic.Subnetwork != nil {
			subnet = in.relative(nic.GetSubnetwork())
		}
		add(true, "compute.subnetworks.use", subnet)
		add(len(nic.GetAccessConfigs()) > 0, "compute.subnetworks.useExternalIp", subnet)
	}
	return all
}
