package ec2sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A Volume is an EBS volume, which is created and deleted with its instance.
type Volume struct {
	Device string            `json:"device"`
	Tags   map[string]string `json:"tags,omitempty"`
}

// Volumes returns the volumes that an instance was launched with, the root volume first.
func Volumes(i cloudsim.Instance) []Volume { return detailOf(i).Volumes }

func (in runInput) volumes() []Volume {
	var tags map[string]string
	for _, spec := range in.TagSpecification {
		if spec.ResourceType == "volume" {
			tags, _ = withTags(nil, spec.Tag) // checked already
		}
	}
	volumes := []Volume{{rootDevice, tags}}
	for _, d := range in.BlockDeviceMapping {
		if d.EBS != nil && d.DeviceName != rootDevice {
			volumes = append(volumes, Volume{d.DeviceName, tags})
		}
	}
	return volumes
}

// serialDigits is how many characters at the end of a volume's ID come from its instance's ID.
const serialDigits = 16

func volumeID(instance string, n int) string {
	return fmt.Sprintf("%s%x%s", volumeIDs.prefix, n, strings.TrimPrefix(instance, "i-0"))
}

type deviceXML struct {
	Name   string `xml:"deviceName"`
	Volume string `xml:"ebs>volumeId"`
	Status string `xml:"ebs>status"`
}

func renderDevices(instance string, volumes []Volume) []deviceXML {
	var devices []deviceXML
	for n, v := range volumes {
		devices = append(devices, deviceXML{v.Device, volumeID(instance, n), "attached"})
	}
	return devices
}

func (r region) tagVolume(id string, list []tag) *apiError {
	s, err := r.instance("i-0" + id[max(0, len(id)-serialDigits):])
	if err != nil || s.change.State == cloudsim.Terminated {
		return volumeIDs.absent(id)
	}
	detail := detailOf(s.Instance)
	n := slices.IndexFunc(renderDevices(s.ID, detail.Volumes), func(d deviceXML) bool { return d.Volume == id })
	if n < 0 {
		return volumeIDs.absent(id)
	}
	detail.Volumes[n].Tags, err = withTags(detail.Volumes[n].Tags, list)
	if err == nil {
		_ = r.model.SetDetail(s.ID, encodeDetail(detail)) // the model never forgets an instance
	}
	return err
}
