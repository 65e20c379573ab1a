package gcp

import (
	"fmt"
	"reflect"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

// usualCredentials is the Secret that OpenShift provides.
const usualCredentials = "gcp-cloud-credentials"

const minDiskGB = 16

// confidentialSeries are the machine series that offer each kind of confidential computing.
var confidentialSeries = map[machinev1.ConfidentialComputePolicy][]string{
	machinev1.ConfidentialComputePolicyEnabled: {"n2d", "c2d", "c3d"},
	machinev1.ConfidentialComputePolicySEV:     {"n2d", "c2d", "c3d"},
	machinev1.ConfidentialComputePolicySEVSNP:  {"n2d"},
	machinev1.ConfidentialComputePolicyTDX:     {"c3"},
}

func (provider) Schema() cloud.Schema {
	return cloud.Schema{
		Type: reflect.TypeFor[machinev1.GCPMachineProviderSpec](),
		// The credentials or the platform imply the project.
		Implied: []string{"projectID"},
	}
}

func (provider) Defaults(m cloud.Candidate) (d cloud.Defaults) {
	s, err := decode(m.Machine)
	if err != nil {
		return nil
	}
	d.Fill("machineType", s.MachineType, m.ForArch("n1-standard-4", "t2a-standard-4"))
	if cluster := m.ClusterName(); cluster != "" {
		if len(s.NetworkInterfaces) == 0 {
			d.Set("networkInterfaces.0.network", cluster+"-network")
			d.Set("networkInterfaces.0.subnetwork", cluster+"-worker-subnet")
		}
		if len(s.Tags) == 0 {
			d.Set("tags.0", cluster+"-worker")
		}
	}
	if len(s.GPUs) > 0 && s.GPUs[0].Count == 0 {
		d.Set("gpus.0.count", s.gpuCount())
	}
	d.FillSecrets(m, s.summary(), usualCredentials)
	return append(d, diskDefaults(m, s.Disks)...)
}

func diskDefaults(m cloud.Candidate, disks []*machinev1.GCPDisk) (d cloud.Defaults) {
	if len(disks) == 0 {
		disks = []*machinev1.GCPDisk{{Boot: true}}
		d.Set("disks.0.boot", true)
		d.Set("disks.0.autoDelete", true)
		d.Set("disks.0.sizeGb", 128)
	}
	for n, disk := range disks {
		if disk == nil {
			continue
		}
		at := fmt.Sprintf("disks.%d.", n)
		d.Fill(at+"type", disk.Type, "pd-standard")
		if disk.Boot {
			d.Fill(at+"image", disk.Image,
				"projects/rhcos-cloud/global/images/rhcos-414-92-202307070025-0-gcp-"+m.ForArch("x86-64", "aarch64"))
		}
	}
	return d
}

func (provider) Review(m cloud.Candidate) cloud.Findings {
	s, _ := parse(m.Machine)
	if s.decoded {
		s.found.CheckAPIVersion(s.APIVersion, "gcpprovider.openshift.io")
		s.checkSet("region", s.Region).AsRequired()
		s.reviewAttachments()
		s.reviewHardware()
	}
	return *s.found
}

func (s spec) reviewAttachments() {
	each("networkInterfaces", s.NetworkInterfaces, func(field string, nic *machinev1.GCPNetworkInterface) {
		if nic != nil {
			s.checkSet(field+".network", nic.Network).AsRequired()
			s.checkSet(field+".subnetwork", nic.Subnetwork).AsRequired()
		}
	})
	each("disks", s.Disks, func(field string, d *machinev1.GCPDisk) {
		if d != nil {
			s.require(d.SizeGB == 0 || d.SizeGB >= minDiskGB, field+".sizeGb", "must be at least %d", minDiskGB).
				AsInvalid(d.SizeGB)
			checkOneOf(s, field+".type", d.Type, "pd-standard", "pd-ssd", "pd-balanced", "hyperdisk-balanced").
				AsUnsupported(d.Type)
		}
	})
	each("serviceAccounts", s.ServiceAccounts, func(field string, sa machinev1.GCPServiceAccount) {
		s.require(len(sa.Scopes) > 0, field+".scopes", "at least one is required").AsRequired()
	})
	if len(s.ServiceAccounts) == 0 {
		s.found.Warn("serviceAccounts", "not set, so the node may be unable to join the cluster")
	}
}

func (s spec) reviewHardware() {
	if series := confidentialSeries[s.ConfidentialCompute]; series != nil {
		s.require(slices.Contains(series, s.series()), "machineType",
			"confidentialCompute %s needs one of the series %q", s.ConfidentialCompute, series).AsInvalid(s.MachineType)
		s.require(s.OnHostMaintenance == machinev1.TerminateHostMaintenanceType, "onHostMaintenance",
			"must be Terminate with confidentialCompute").AsInvalid(s.OnHostMaintenance)
	}
	s.require(s.series() != "a2" || s.OnHostMaintenance != machinev1.MigrateHostMaintenanceType,
		"onHostMaintenance", "must be Terminate, because the GPUs of %s rule out live migration", s.MachineType).
		AsForbidden()
	each("gpus", s.GPUs, func(field string, gpu machinev1.GCPGPUConfig) {
		s.require(gpu.Type != "nvidia-tesla-a100", field+".type", "comes only with the a2 machine types").
			AsInvalid(gpu.Type).At(originalGPUType)
	})
	shield := s.ShieldedInstanceConfig
	s.require(shield.VirtualizedTrustedPlatformModule != disabled || shield.IntegrityMonitoring == disabled,
		"shieldedInstanceConfig.integrityMonitoring", "must be Disabled when virtualizedTrustedPlatformModule is").
		AsInvalid(disabled).At(originalTPM)
}
