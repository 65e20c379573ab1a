package azure

import (
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// A culprit ties a word in a refusal to the providerSpec field behind it.
type culprit struct{ word, field string }

// culprits are tried in order. An empty field is a resource of our own making,
// whose absence the next attempt repairs.
var culprits = []culprit{
	{"customdata", ""},
	{"applicationsecuritygroups/", "applicationSecurityGroups"},
	{"networksecuritygroups/", "securityGroup"},
	{"inboundnatrules/", "natRule"},
	{"backendaddresspools/", ""},
	{"subnets/", "subnet"},
	{"domainnamelabel", "publicIP"},
	{"acceleratednetworking", "acceleratedNetworking"},
	{"publicipaddresses/", ""},
	{"networkinterfaces/", ""},
	{"/disks/", ""},
	{"availabilityset", "availabilitySet"},
	{"capacityreservation", "capacityReservationGroupID"},
	{"identity", "managedIdentity"},
	{"datadisk", "dataDisks"},
	{"osdisk", "osDisk"},
	{"diskencryptionset", "osDisk or dataDisks"},
	{"ultrassd", "ultraSSDCapability"},
	{"securityprofile", "securityProfile"},
	{"ssh.", "sshPublicKey"},
	{"diagnostics", "diagnostics"},
	{"image", "image"},
	{"marketplace", "image"},
	{"vmsize", "vmSize"},
	{"availabilityzone", "zone"},
	{"locationnotavailable", "location"},
	{"resourcegroupnotfound", "resourceGroup"},
	{"invalidtag", "tags"},
}

// blame is error for a creation, where a refusal may mean that the spec can never work.
func (r refusal) blame(call string, first ...culprit) *cloud.Error {
	e := r.error(call)
	lacksIdentity := r.is("FailedIdentityOperation") && strings.Contains(r.Message, "not found")
	if e.Class != cloud.Blocked || !lacksIdentity && !r.is(
		"InvalidParameter", "BadRequest", "NotFound", "InvalidResourceReference", "LinkedInvalidPropertyId",
		"InvalidResourceName",
		"ImageNotFound", "PlatformImageNotFound", "GalleryImageNotFound", "VMMarketplaceInvalidInput",
		"ResourceGroupNotFound", "LocationNotAvailableForResourceType", "AvailabilityZoneNotSupported",
		"InvalidDomainNameLabel", "InvalidTagNameCharacters", "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
	) {
		return e
	}
	// A group or a network resource may yet appear, and the Secret has a say in where it is looked for.
	mayAppear := r.is("InvalidResourceReference", "ResourceGroupNotFound")
	suspects := slices.Concat(first, culprits)
	// Names that users chose appear only in the message, so it is asked last.
	for _, text := range []string{r.Target, r.Code, r.Message} {
		for _, suspect := range suspects {
			switch {
			case !strings.Contains(strings.ToLower(text), suspect.word):
			case suspect.field == "":
				return e
			case mayAppear:
				return sdkutil.WaitFor(suspect.field, "%v", e)
			default:
				return cloud.InvalidField(suspect.field, "%v", e)
			}
		}
	}
	if mayAppear || r.is("NotFound") {
		return e
	}
	return cloud.Errorf(cloud.Invalid, "providerSpec.value: %v", e)
}
