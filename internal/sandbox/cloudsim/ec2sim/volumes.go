package ec2sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A Volume is an EBS volume, which is created with its instance.
type Volume struct {
	Device string            `json:"device"`
	Tags   map[string]string `json:"tags,omitempty"`
	// Kept is true if the image asks to keep the volume after the instance has ended.
	Kept bool `json:"kept,omitempty"`
}

// Volumes returns the volumes that an instance was launched with, the root volume first.
func Volumes(i cloudsim.Instance) []Volume { return detailOf(i).Volumes }

func (in runInput) volumes() []Volume {
	tags := in.tagsFor("volume")
	volumes := []Volume{{Device: rootDevice, Tags: tags}}
	if strings.Contains(in.ImageID, "data") {
		volumes = append(volumes, Volume{Device: "/dev/sdz", Tags: tags, Kept: true})
	}
	for _, d := range in.BlockDeviceMapping {
		if d.EBS != nil && d.DeviceName != rootDevice {
			volumes = append(volumes, Volume{Device: d.DeviceName, Tags: tags})
		}
	}
	return volumes
}

// imageGiB is the size of every image's root snapshot.
const imageGiB = 2

// volumeFailure returns why EC2 accepts a launch and then cannot create its volumes, or nil.
func (r region) volumeFailure(in runInput) *reasonXML {
	reason := func(code, text string) *reasonXML { return &reasonXML{code, code + ": " + text} }
	unusable := func(key string) bool { return namedMissing(key) || !r.permits("kms:CreateGrant") }
	for _, d := range in.BlockDeviceMapping {
		switch ebs := d.EBS; {
		case ebs == nil:
		case ebs.KMSKeyID != nil && unusable(*ebs.KMSKeyID):
			return reason("Client.InvalidKMSKey.InvalidState", "The KMS key provided is in an incorrect state")
		case d.DeviceName == rootDevice && ebs.VolumeSize != nil && *ebs.VolumeSize < imageGiB:
			return reason("Client.InvalidParameterCombination", "Could not create a volume of that size")
		}
	}
	return nil
}

// serialDigits is how many characters at the end of a volume's or interface's ID come from its instance's ID.
const serialDigits = 16

func volumeID(instance string, n int) string {
	return fmt.Sprintf("%s%x%s", volumeIDs.prefix, n, strings.TrimPrefix(instance, "i-0"))
}

type deviceXML struct {
	Name     string    `xml:"deviceName"`
	Volume   string    `xml:"ebs>volumeId"`
	Status   string    `xml:"ebs>status"`
	Attached time.Time `xml:"ebs>attachTime"`
	Deleted  bool      `xml:"ebs>deleteOnTermination"`
}

func renderDevices(i cloudsim.Instance, volumes []Volume) []deviceXML {
	var devices []deviceXML
	attached := i.Timeline[0].At.UTC().Truncate(time.Second).Add(time.Second)
	for n, v := range volumes {
		devices = append(devices, deviceXML{v.Device, volumeID(i.ID, n), "attached", attached, !v.Kept})
	}
	return devices
}

// attachedTo returns the instance that a volume or network interface belongs to. Those go with their instance.
func (r region) attachedTo(kind idKind, id string) (seenInstance, *apiError) {
	if err := kind.check(id); err != nil {
		return seenInstance{}, err
	}
	instance := "i-0" + id[max(0, len(id)-serialDigits):]
	if err := r.checkInstancesUp(instance); err != nil {
		return seenInstance{}, err
	}
	s, err := r.instance(instance)
	if err != nil || s.change.State == cloudsim.Terminated {
		return seenInstance{}, kind.absent(id)
	}
	return s, nil
}

func (r region) tagVolume(id string, edit tagEdit) *apiError {
	s, err := r.attachedTo(volumeIDs, id)
	if err != nil {
		return err
	}
	return r.editDetail(s.Instance, func(detail *launchDetail) (err *apiError) {
		n := slices.IndexFunc(renderDevices(s.Instance, detail.Volumes),
			func(d deviceXML) bool { return d.Volume == id })
		if n < 0 {
			return volumeIDs.absent(id)
		}
		detail.Volumes[n].Tags, err = edit(detail.Volumes[n].Tags)
		return err
	})
}
