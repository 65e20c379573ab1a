package gcesim

import (
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// IAM and Resource Manager have quotas of their own. Their messages here have the same JSON as Compute Engine's.
var (
	iamReads     = perMinute("IAM read requests", 6000)
	projectReads = perMinute("Resource Manager read requests", 600)
)

// handleIAM serves the methods of IAM and Resource Manager, which have hosts of their own at Google.
func (sim *simulator) handleIAM() {
	sim.HandleFunc("POST /v1/projects/{project}", customMethod("project", sim.serve(route{
		action: "projects.testIamPermissions", bucket: projectReads, handle: sim.testPermissions})))
	const account = " /v1/projects/{project}/serviceAccounts/{name}"
	sim.HandleFunc(http.MethodGet+account, sim.serve(route{
		action: "serviceAccounts.get", bucket: iamReads, handle: getServiceAccount}))
	sim.HandleFunc(http.MethodPost+account, customMethod("name", sim.serve(route{
		action: "serviceAccounts.testIamPermissions", bucket: iamReads,
		handle: sim.testPermissionsOn(getServiceAccount)})))
}

// customMethod serves a path whose last wildcard ends in :testIamPermissions, which a pattern cannot express.
func customMethod(wildcard string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name, ok := strings.CutSuffix(r.PathValue(wildcard), ":testIamPermissions")
		if !ok {
			http.NotFound(w, r)
			return
		}
		r.SetPathValue(wildcard, name)
		next(w, r)
	}
}

func getServiceAccount(r *request) (proto.Message, *refusal) {
	email := r.PathValue("name")
	if namedMissing(email) {
		return nil, refuse(http.StatusNotFound, "", "Unknown service account")
	}
	return &computepb.ServiceAccount{Email: &email}, nil
}

// testPermissions returns those of the permissions in the body that the account has. A grant applies everywhere.
func (sim *simulator) testPermissions(r *request) (proto.Message, *refusal) {
	body := &computepb.TestPermissionsRequest{}
	if refused := r.decode(body); refused != nil {
		return nil, refused
	}
	for _, permission := range body.GetPermissions() {
		if strings.Count(permission, ".") != 2 || strings.Contains(permission, "*") {
			return nil, invalid("permissions", permission, "The permission is not valid for this resource.")
		}
	}
	lacks := func(permission string) bool { return !sim.permits(r.scope, permission) }
	return &computepb.TestPermissionsResponse{Permissions: slices.DeleteFunc(body.GetPermissions(), lacks)}, nil
}

// testPermissionsOn is testPermissions for a resource that get must find.
func (sim *simulator) testPermissionsOn(
	get func(*request) (proto.Message, *refusal),
) func(*request) (proto.Message, *refusal) {
	return func(r *request) (proto.Message, *refusal) {
		if _, refused := get(r); refused != nil {
			return nil, refused
		}
		return sim.testPermissions(r)
	}
}
