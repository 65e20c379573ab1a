package gcp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

var _ cloud.Checker = (*account)(nil)

// CheckTemplate makes at most one read for each field. Machine types and images come from the caches that
// launches use.
func (a *account) CheckTemplate(ctx context.Context, m cloud.Machine) []cloud.Check {
	s, err := parse(m)
	if err != nil {
		return []cloud.Check{sdkutil.FieldCheck("providerSpec", err)}
	}
	_, err = a.machineType(ctx, s)
	if refusedCredentials(err) {
		return []cloud.Check{{Subject: "credentialsSecret", Verdict: cloud.NotHeld.Because("%v", err)}}
	}
	checks := slices.Concat([]cloud.Check{sdkutil.FieldCheck("machineType", err)}, a.checkDisks(ctx, s))
	for _, r := range a.references(s) {
		checks = append(checks, existence(r.field, a.getResource(ctx, r.call, r.path)))
	}
	for n, sa := range s.ServiceAccounts {
		checks = append(checks, a.checkServiceAccount(ctx, fmt.Sprintf("serviceAccounts[%d].email", n), sa.Email))
	}
	if len(s.resourceTags()) > 0 {
		checks = append(checks, cloud.Check{Subject: "resourceManagerTags",
			Verdict: cloud.NotChecked.Because("Muster does not read tags: Compute Engine resolves them at launch")})
	}
	return checks
}

func (a *account) checkDisks(ctx context.Context, s spec) (checks []cloud.Check) {
	for n, disk := range s.Disks {
		field := fmt.Sprintf("disks[%d].", n)
		if ref, ok := parseImage(disk.Image); ok {
			ref.project = cmp.Or(ref.project, a.project)
			image, err := a.image(ctx, ref, s.zone())
			check := existence(field+"image", err)
			if state := image.GetDeprecated().GetState(); state == "OBSOLETE" || state == "DELETED" {
				check.Verdict = cloud.NotHeld.Because("image %s is %s, and cannot be used", image.GetName(), state)
			}
			checks = append(checks, check)
		}
		if key := disk.EncryptionKey; key != nil && key.KMSKey != nil {
			checks = append(checks, cloud.Check{Subject: field + "encryptionKey",
				Verdict: cloud.NotChecked.Because("Compute Engine uses the key with an identity of its own")})
		}
	}
	return checks
}

// A reference is a resource of Compute Engine that a field of the spec names.
type reference struct {
	field string
	// call is the method that reads the resource, and path is the resource's relative name.
	call, path string
}

// references returns what the spec names in Compute Engine, apart from its machine type and images.
func (a *account) references(s spec) []reference {
	var all []reference
	add := func(field string, index int, project, scope, collection, name string) {
		if name != "" {
			all = append(all, reference{fmt.Sprintf(field, index), collection + ".get",
				fmt.Sprintf("projects/%s/%s/%s/%s", cmp.Or(project, a.project), scope, collection, name)})
		}
	}
	zone, region := "zones/"+s.zone(), "regions/"+regionOf(s.zone())
	for n, disk := range s.Disks {
		add("disks[%d].type", n, "", zone, "diskTypes", disk.Type)
	}
	for n, gpu := range s.GPUs {
		add("gpus[%d].type", n, "", zone, "acceleratorTypes", gpu.Type)
	}
	for n, nic := range s.NetworkInterfaces {
		add("networkInterfaces[%d].network", n, nic.ProjectID, "global", "networks", nic.Network)
		add("networkInterfaces[%d].subnetwork", n, nic.ProjectID, region, "subnetworks", nic.Subnetwork)
	}
	for n, pool := range s.TargetPools {
		add("targetPools[%d]", n, "", region, "targetPools", pool)
	}
	return all
}

// existence turns the result of reading what a field names into a check.
func existence(field string, err error) cloud.Check {
	switch {
	case err == nil:
		return sdkutil.FieldCheck(field, nil)
	case badParameter(err):
		return cloud.Check{Subject: field, Verdict: cloud.NotHeld.Because("%v", err)}
	}
	return unanswered(field, err)
}

func (a *account) checkServiceAccount(ctx context.Context, field, email string) cloud.Check {
	path, ok := serviceAccountPath(email)
	if !ok {
		return cloud.Check{Subject: field, Verdict: cloud.NotChecked.Because("%v", errNoProjectIn(email))}
	}
	_, err := a.callByPath(ctx, "serviceAccounts.get", http.MethodGet, "iam", "/v1/"+path, nil)
	// IAM gives no reason with its errors. A 404 that lacks a message too comes from another server.
	if hasStatus(err, http.StatusNotFound) && cloudMessage(err) != "" {
		return cloud.Check{Subject: field, Verdict: cloud.NotHeld.Because("%v", err)}
	}
	return existence(field, err)
}

var userManagedAccount = regexp.MustCompile(`^[a-z0-9-]+@([a-z0-9-]+)\.iam\.gserviceaccount\.com$`)

// serviceAccountProject returns the project that a service account's address shows, or "".
func serviceAccountProject(email string) string {
	if m := userManagedAccount.FindStringSubmatch(email); m != nil {
		return m[1]
	}
	return ""
}

// serviceAccountPath returns a service account's relative name, if its address shows its project.
func serviceAccountPath(email string) (string, bool) {
	project := serviceAccountProject(email)
	return "projects/" + project + "/serviceAccounts/" + email, project != ""
}

func errNoProjectIn(email string) error {
	return unprovable("the address " + email + " does not show the service account's project")
}

// refusedCredentials reports whether a call failed because of who made it, and not for lack of one permission. Every
// other call would then fail too.
func refusedCredentials(err error) bool {
	return err != nil && cloud.Classify(err).Class == cloud.Unauthorised && !hasStatus(err, http.StatusForbidden)
}
