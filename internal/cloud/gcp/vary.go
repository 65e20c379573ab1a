package gcp

import (
	"cmp"
	"encoding/json"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

var (
	// gpuSeries come with GPUs, and so never migrate.
	gpuSeries = []string{"a2", "a3", "a4", "g2", "g4"}
	// standardDiskSeries get pd-standard when a disk names no type.
	standardDiskSeries = []string{"e2", "n1", "n2", "n2d", "c2", "c2d", "t2a", "t2d"}
)

// WarnsEarly is false: the preempted flag is the notice itself.
func (provider) WarnsEarly() bool { return false }

func (provider) VariantOf(m cloud.Machine) cloud.Variant {
	s, _ := decode(m)
	return cloud.Variant{InstanceType: s.MachineType, Zone: s.Zone, Subnet: s.subnet(), OnDemand: !s.interruptible()}
}

func (s spec) interruptible() bool { return s.Preemptible || s.spot() }

// subnet returns the first interface's subnetwork.
func (s spec) subnet() string {
	if len(s.NetworkInterfaces) == 0 || s.NetworkInterfaces[0] == nil {
		return ""
	}
	return s.NetworkInterfaces[0].Subnetwork
}

func (p provider) Vary(m cloud.Machine, v cloud.Variant) (json.RawMessage, error) {
	s, err := decode(m)
	if err != nil {
		return nil, err
	}
	if region := cmp.Or(regionOf(s.Zone), s.Region); v.Zone != "" && region != "" && regionOf(v.Zone) != region {
		return nil, cloud.InvalidField("region", "%q is not a zone of %s", v.Zone, region)
	}
	var changes cloud.Defaults
	changes.Change("machineType", s.MachineType, v.InstanceType)
	changes.Change("zone", s.Zone, v.Zone)
	changes.Change("networkInterfaces.0.subnetwork", s.subnet(), v.Subnet)
	if v.Subnet != "" && len(s.NetworkInterfaces) == 0 && m.ClusterID != "" {
		// Admission gives the usual network only to a spec that has no interface.
		changes.Set("networkInterfaces.0.network", cloud.Candidate{Machine: m}.ClusterName()+"-network")
	}
	if v.OnDemand && s.interruptible() {
		// A spot instance needs particular values in these fields, and an on-demand E2 instance
		// refuses onHostMaintenance Terminate.
		changes.Remove("preemptible", "provisioningModel", "restartPolicy")
		if len(s.GPUs) == 0 && !s.confidential() {
			changes.Remove("onHostMaintenance")
		}
	}
	return sdkutil.Edit(p, m, changes)
}
