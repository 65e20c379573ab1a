package aws

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster/muster/internal/cloud"
)

// One RunInstances call gives all its instances the same tags. So those tags list the owners of the
// whole batch, and an instance's launch index says which entry is its own. This format is stored on
// instances, so later releases must be able to read it.
const (
	// A tag's key is batchTagPrefix and a number. Its value is up to ownersPerTag owners, each in base64.
	batchTagPrefix  = "muster-batch-"
	encodedOwnerLen = 22
	ownersPerTag    = 256 / encodedOwnerLen
)

// maxBatch returns how many owners can be listed in the tags that the spec leaves free.
func (c config) maxBatch() int {
	if c.dynamicHost() {
		return 0
	}
	return max(maxTags-len(c.launchTags("", "")), 0) * ownersPerTag
}

func batchTags(owners []string) map[string]string {
	tags := map[string]string{}
	for position, owner := range owners {
		raw, _ := hex.DecodeString(owner) // cloud.Owner always returns hexadecimal.
		tags[batchTagPrefix+strconv.Itoa(position/ownersPerTag)] += base64.RawURLEncoding.EncodeToString(raw)
	}
	return tags
}

// ownerOf returns the value of an instance's owner tag. Until Sync has added that tag, it returns the
// instance's entry in the batch's list of owners.
func ownerOf(tags map[string]string, position int) string {
	if owner, ok := tags[cloud.OwnerTag]; ok || position < 0 {
		return owner
	}
	owners := tags[batchTagPrefix+strconv.Itoa(position/ownersPerTag)]
	from := position % ownersPerTag * encodedOwnerLen
	if len(owners) < from+encodedOwnerLen {
		return ""
	}
	raw, err := base64.RawURLEncoding.DecodeString(owners[from : from+encodedOwnerLen])
	if err != nil {
		return ""
	}
	return hex.EncodeToString(raw)
}

func (a *account) LaunchBatch(ctx context.Context, b cloud.Batch) ([]cloud.Instance, error) {
	l, err := launchFor(b.Request)
	if err != nil {
		return nil, err
	}
	l.owners = b.Owners
	return a.run(ctx, l)
}

// hasOnlyBatchTags reports whether an instance of a batch has yet to get its own name and owner tags.
func hasOnlyBatchTags(i cloud.Instance) bool { return i.Owner != "" && i.Tags[cloud.OwnerTag] == "" }

// disksOf returns an instance's volumes by device name, and its root volume as "".
func disksOf(i types.Instance) map[string]string {
	disks := map[string]string{}
	for _, d := range i.BlockDeviceMappings {
		name := value(d.DeviceName)
		if name == value(i.RootDeviceName) {
			name = ""
		}
		if id := value(value(d.Ebs).VolumeId); id != "" {
			disks[name] = id
		}
	}
	return disks
}

// tagBatchInstance gives an instance of a batch, and the volumes that were created with it, the tags
// that a single launch would have set. The same call empties the batch's tags. Deleting them would
// take another call and another permission.
func (a *account) tagBatchInstance(ctx context.Context, c config, i cloud.Instance, lacking map[string]string) error {
	lacking[cloud.OwnerTag] = i.Owner
	for key := range i.Tags {
		if strings.HasPrefix(key, batchTagPrefix) {
			lacking[key] = ""
		}
	}
	// A volume that the spec does not list was attached later, for a pod.
	resources := []string{i.Disks[""]}
	for _, d := range c.BlockDevices {
		resources = append(resources, i.Disks[value(d.DeviceName)])
	}
	slices.Sort(resources)
	resources = slices.DeleteFunc(slices.Compact(resources), func(id string) bool { return id == "" })
	return a.tag(ctx, lacking, append(resources, i.ID)...)
}
