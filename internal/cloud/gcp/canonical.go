package gcp

import (
	"cmp"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// Canonical rewrites only the fields in which two values can mean the same. Any other field is
// compared as it is.
func (provider) Canonical(m cloud.Machine) string {
	m.Owner, m.ClusterID = "", "" // These would otherwise appear in the labels.
	s, err := decode(m)
	if err != nil {
		return sdkutil.CanonicalUnreadable(m.ProviderSpec)
	}
	s.TypeMeta, s.ObjectMeta, s.Region = metav1.TypeMeta{}, metav1.ObjectMeta{}, ""
	credentials := ptr.Deref(s.CredentialsSecret, corev1.LocalObjectReference{})
	s.CredentialsSecret = &corev1.LocalObjectReference{Name: cmp.Or(credentials.Name, usualCredentials)}
	s.UserDataSecret = cmp.Or(s.UserDataSecret, &corev1.LocalObjectReference{})
	s.Labels = s.labels(s.Labels)
	s.normaliseLists()
	s.normaliseHardware()
	for _, disk := range s.Disks {
		if disk != nil {
			s.normaliseDisk(disk)
		}
	}
	return sdkutil.Canonical(s.GCPMachineProviderSpec)
}

// normaliseLists keeps the order of disks and interfaces, because it decides the devices' names.
func (s spec) normaliseLists() {
	for _, item := range s.Metadata {
		if item != nil {
			item.Value = sdkutil.Optional(ptr.Deref(item.Value, ""))
		}
	}
	for _, nic := range s.NetworkInterfaces {
		if nic != nil {
			nic.ProjectID = cmp.Or(nic.ProjectID, s.ProjectID)
		}
	}
	for n, account := range s.ServiceAccounts {
		s.ServiceAccounts[n].Scopes = sdkutil.Unordered(account.Scopes)
	}
	s.Tags = sdkutil.Unordered(s.Tags)
	s.TargetPools = sdkutil.Unordered(s.TargetPools)
	s.Metadata = sdkutil.Unordered(s.Metadata)
	s.ServiceAccounts = sdkutil.Unordered(s.ServiceAccounts)
	s.ResourceManagerTags = sdkutil.Unordered(s.ResourceManagerTags)
}

func (s spec) normaliseHardware() {
	maintenance, restart := machinev1.MigrateHostMaintenanceType, machinev1.RestartPolicyAlways
	if s.migrationBlocker() != "" || slices.Contains(gpuSeries, s.series()) {
		maintenance = machinev1.TerminateHostMaintenanceType
	}
	if s.interruptible() {
		restart = machinev1.RestartPolicyNever
	}
	s.OnHostMaintenance = cmp.Or(s.OnHostMaintenance, maintenance)
	s.RestartPolicy = cmp.Or(s.RestartPolicy, restart)
	s.ProvisioningModel = sdkutil.Optional(ptr.Deref(s.ProvisioningModel, ""))
	if len(s.GPUs) > 0 {
		s.GPUs[0].Count = s.gpuCount()
	}
	switch s.ConfidentialCompute {
	case machinev1.ConfidentialComputePolicyDisabled:
		s.ConfidentialCompute = ""
	case machinev1.ConfidentialComputePolicyEnabled:
		s.ConfidentialCompute = machinev1.ConfidentialComputePolicySEV
	}
	shield := &s.ShieldedInstanceConfig
	shield.SecureBoot = cmp.Or(shield.SecureBoot, disabled)
	shield.VirtualizedTrustedPlatformModule = cmp.Or(shield.VirtualizedTrustedPlatformModule, enabled)
	shield.IntegrityMonitoring = cmp.Or(shield.IntegrityMonitoring,
		machinev1.IntegrityMonitoringPolicy(shield.VirtualizedTrustedPlatformModule))
}

func (s spec) normaliseDisk(d *machinev1.GCPDisk) {
	d.Labels = s.labels(d.Labels)
	if slices.Contains(standardDiskSeries, s.series()) {
		d.Type = cmp.Or(d.Type, "pd-standard")
	}
	if image, ok := parseImage(d.Image); ok {
		d.Image = fmt.Sprint(imageRef{cmp.Or(image.project, s.ProjectID), image.name, image.family})
	}
	d.EncryptionKey = cmp.Or(d.EncryptionKey, &machinev1.GCPEncryptionKeyReference{})
	if key := d.EncryptionKey.KMSKey; key != nil {
		key.ProjectID = cmp.Or(key.ProjectID, s.ProjectID)
	}
}
