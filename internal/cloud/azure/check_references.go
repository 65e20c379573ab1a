package azure

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// latestVersion stands for an image's newest version, and is not itself a resource.
const latestVersion = "latest"

// A reference is a resource that a field of the spec names.
type reference struct {
	field, id string
	// version is the API version in which the resource is read.
	version string
	// action is what a launch needs on the resource.
	action string
}

// references returns what the spec names, apart from its image, size, subnet and load balancers.
func (a *account) references(c *config, group string) []reference {
	var all []reference
	add := func(field, nameOrID, kind, version, verb string) {
		if nameOrID == "" {
			return
		}
		if !isID(nameOrID, kind) {
			nameOrID = a.id(group, kind, nameOrID)
		}
		all = append(all, reference{field: field, id: nameOrID, version: version, action: kind + "/" + verb})
	}
	s := c.spec
	add("securityGroup", s.SecurityGroup, securityGroupType, networkAPIVersion, "join/action")
	for n, name := range s.ApplicationSecurityGroups {
		add(fmt.Sprintf("applicationSecurityGroups[%d]", n), name, applicationGroupType, networkAPIVersion,
			"joinIpConfiguration/action")
	}
	add("availabilitySet", s.AvailabilitySet, setType, setAPIVersion, "read")
	add("capacityReservationGroupID", c.reservationGroup(), reservationGroupType, setAPIVersion, "deploy/action")
	add("managedIdentity", s.ManagedIdentity, identityType, identityAPIVersion, "assign/action")
	addKeys := func(field, id string) {
		add(field+".diskEncryptionSet.id", id, encryptionSetType, diskAPIVersion, "read")
	}
	addKeys("osDisk.managedDisk", of(s.OSDisk.ManagedDisk.DiskEncryptionSet).ID)
	addKeys("osDisk.managedDisk.securityProfile", s.OSDisk.ManagedDisk.SecurityProfile.DiskEncryptionSet.ID)
	for n, disk := range s.DataDisks {
		addKeys(fmt.Sprintf("dataDisks[%d].managedDisk", n), of(disk.ManagedDisk.DiskEncryptionSet).ID)
	}
	return all
}

// imageReference returns the image that the spec names by ID, and whether that ID is of a known type.
func (a *account) imageReference(c *config) (r reference, known bool) {
	const managed, definition = "Microsoft.Compute/images", "Microsoft.Compute/galleries/images"
	r = reference{field: "image.resourceID", id: a.imageID(c), version: galleryAPIVersion}
	switch {
	case isID(r.id, managed):
		r.version, r.action = setAPIVersion, managed+"/read"
	case isID(r.id, definition):
		r.action = definition + "/read"
	case isID(r.id, definition+"/versions"):
		r.action = definition + "/versions/read"
		if strings.EqualFold(path.Base(r.id), latestVersion) {
			r.id = path.Dir(path.Dir(r.id))
		}
	}
	return r, r.action != ""
}

// A namedBalancer is a load balancer, and the field that names it.
type namedBalancer struct{ field, name string }

func (c *config) balancers() []namedBalancer {
	return slices.DeleteFunc([]namedBalancer{
		{"publicLoadBalancer", c.spec.PublicLoadBalancer}, {"internalLoadBalancer", c.spec.InternalLoadBalancer},
	}, func(b namedBalancer) bool { return b.name == "" })
}
