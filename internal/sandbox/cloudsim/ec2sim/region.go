package ec2sim

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A region is what one request sees: one region of one account.
type region struct {
	model   *cloudsim.Model
	account cloudsim.Account
	name    string
	// emptyReads hides every instance from this request.
	emptyReads bool
	// dryRun is the parameter DryRun.
	dryRun bool
	// backward reverses the order of instances, and of the lists within each.
	backward bool
	xmlCache *cloudsim.EncodingCache[encodedInstance]
}

// namedMissing reports whether a name asks the simulator to treat its resource as absent.
func namedMissing(name string) bool { return strings.Contains(name, "missing") }

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])
}

// idFor returns the stable ID of a resource that every account has, such as a VPC, subnet or image.
func (r region) idFor(prefix string, name ...string) string {
	return prefix + "-0" + digest(append([]string{r.account.Name, r.name, prefix}, name...)...)[:16]
}

// serialID makes an ID from a serial number, scrambled so that IDs do not sort in order of creation. An
// odd multiplier keeps the IDs distinct.
func serialID(prefix string, serial uint64) string {
	return fmt.Sprintf("%s-0%016x", prefix, serial*0x9e3779b97f4a7c15)
}

// resource returns the model's record of something in this region.
func (r region) resource(kind, id string) (cloudsim.Resource, bool) {
	return r.model.Get(r.account, kind, r.name+"/"+id)
}

// resources returns the records whose ID, within the region, starts with prefix.
func (r region) resources(kind, prefix string) []cloudsim.Resource {
	return r.model.Resources(func(res cloudsim.Resource) bool {
		return res.Account == r.account && res.Kind == kind && strings.HasPrefix(res.ID, r.name+"/"+prefix)
	})
}

func (r region) put(kind, id string, res cloudsim.Resource) {
	res.Account, res.Kind, res.ID = r.account, kind, r.name+"/"+id
	r.model.Put(res)
}

func encodeDetail[T any](detail T) json.RawMessage {
	raw, _ := json.Marshal(detail) // plain data always encodes
	return raw
}

// decodeDetail returns the zero value for what was put in the model without one.
func decodeDetail[T any](raw json.RawMessage) T {
	var detail T
	_ = json.Unmarshal(raw, &detail)
	return detail
}

const (
	wavelengthSuffix = "-wl1-bos-wlz-1"
	localSuffix      = "-bos-1a"
)

// zoneSuffixes turn a region's name into its zones' names. Subnet IDs hold an
// index into them, so they are only ever appended to.
var zoneSuffixes = append(strings.Split("abcdefghijklmnopqrstuvwxyz", ""), wavelengthSuffix, localSuffix)

// defaultZones returns the zones that a request sees when it names none.
func (r region) defaultZones() []string { return []string{r.name + "a", r.name + "b", r.name + "c"} }

// zoneIndex returns -1 for a zone that is not in the region.
func (r region) zoneIndex(zone string) int {
	suffix, ok := strings.CutPrefix(zone, r.name)
	if !ok {
		return -1
	}
	return slices.Index(zoneSuffixes, suffix)
}

func (r region) checkZone(zone string) *apiError {
	if r.zoneIndex(zone) < 0 {
		return refuse("InvalidParameterValue", "Invalid availability zone: [%s]", zone)
	}
	return nil
}

func zoneType(zone string) string {
	switch {
	case strings.HasSuffix(zone, wavelengthSuffix):
		return "wavelength-zone"
	case strings.HasSuffix(zone, localSuffix):
		return "local-zone"
	}
	return "availability-zone"
}

type zonesInput struct {
	ZoneName             []string
	AllAvailabilityZones bool
}

type zoneXML struct {
	Name string `xml:"zoneName"`
	Type string `xml:"zoneType"`
}

type zonesReply struct {
	Zones []zoneXML `xml:"availabilityZoneInfo>item"`
}

func (r region) describeZones(in zonesInput) (out zonesReply, _ *apiError) {
	if len(in.ZoneName) == 0 {
		in.ZoneName = r.defaultZones()
	}
	for _, zone := range in.ZoneName {
		if err := r.checkZone(zone); err != nil {
			return out, err
		}
		out.Zones = append(out.Zones, zoneXML{zone, zoneType(zone)})
	}
	return out, nil
}

// An idKind is a kind of ID, and EC2's codes for a bad one.
type idKind struct{ prefix, noun, malformed, notFound string }

var (
	imageIDs     = idKind{"ami-", "image", "InvalidAMIID.Malformed", "InvalidAMIID.NotFound"}
	subnetIDs    = idKind{"subnet-", "subnet", "InvalidSubnetID.Malformed", "InvalidSubnetID.NotFound"}
	groupIDs     = idKind{"sg-", "security group", "InvalidGroupId.Malformed", "InvalidGroup.NotFound"}
	hostIDs      = idKind{"h-", "host", "InvalidHostID.Malformed", "InvalidHostID.NotFound"}
	instanceIDs  = idKind{"i-", "instance", "InvalidInstanceID.Malformed", "InvalidInstanceID.NotFound"}
	volumeIDs    = idKind{"vol-", "volume", "InvalidVolumeID.Malformed", "InvalidVolume.NotFound"}
	interfaceIDs = idKind{"eni-", "networkInterface", "InvalidNetworkInterfaceId.Malformed",
		"InvalidNetworkInterfaceID.NotFound"}
	reservationIDs = idKind{"cr-", "capacity reservation", "InvalidCapacityReservationId.Malformed",
		"InvalidCapacityReservationId.NotFound"}
)

func (k idKind) check(ids ...string) *apiError {
	for _, id := range ids {
		if !strings.HasPrefix(id, k.prefix) {
			return refuse(k.malformed, "Invalid id: %q (expecting \"%s...\")", id, k.prefix)
		}
		if namedMissing(id) {
			return k.absent(id)
		}
	}
	return nil
}

func (k idKind) absent(id string) *apiError {
	return refuse(k.notFound, "The %s ID '%s' does not exist", k.noun, id)
}
