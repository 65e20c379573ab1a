package gcp

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
)

// Compute Engine's limits.
const (
	maxLabels        = 64
	maxResourceTags  = 50
	maxMetadataValue = 256 << 10
	maxDiskGB        = 64 << 10
)

const (
	nameExpr = `[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?`
	// projectExpr admits project numbers and domain-scoped IDs too.
	projectExpr = `(?:[-a-z0-9.]+:)?[a-z0-9][-a-z0-9]*`
	nameRule    = "1 to 63 lower-case letters, digits or hyphens, from a letter to a letter or digit"
	labelRule   = "at most 63 lower-case letters, digits, hyphens or underscores"
)

var (
	namePattern        = regexp.MustCompile(`^` + nameExpr + `$`)
	projectPattern     = regexp.MustCompile(`^` + projectExpr + `$`)
	metadataKeyPattern = regexp.MustCompile(`^[\w-]{1,128}$`)
)

// Lengths are checked separately, because a counted repetition of these classes would compile to megabytes.
var (
	labelText  = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelStart = regexp.MustCompile(`^[\p{Ll}\p{Lo}]`)
)

func isLabelValue(s string) bool { return utf8.RuneCountInString(s) <= 63 && labelText.MatchString(s) }

func isLabelKey(s string) bool { return isLabelValue(s) && labelStart.MatchString(s) }

// validate records every problem that can be found without calling the cloud.
func (s spec) validate() {
	s.checkMachine()
	s.checkSize()
	s.checkProject("projectID", s.ProjectID)
	s.checkDisks()
	s.checkNetworks()
	s.checkLabels("labels", s.Labels)
	s.checkMetadata()
	s.checkServiceAccounts()
	each("tags", s.Tags, s.checkName)
	each("targetPools", s.TargetPools, s.checkName)
	s.checkScheduling()
	s.checkShielding()
	s.checkResourceTags()

	if region := regionOf(s.Zone); s.Region != "" && region != "" && s.Region != region {
		s.found.Warn("region", "has no effect, because zone %s is in %s", s.Zone, region)
	}
	if !reflect.ValueOf(s.ObjectMeta).IsZero() {
		s.found.Warn("metadata", "has no effect: an instance's own are labels and gcpMetadata")
	}
}

// each checks the items of a list.
func each[T any](field string, items []T, check func(field string, item T)) {
	for n, item := range items {
		check(fmt.Sprintf("%s[%d]", field, n), item)
	}
}

// require refuses the field unless ok. It returns the finding, or nil.
func (s spec) require(ok bool, field, format string, args ...any) *cloud.Finding {
	if ok {
		return nil
	}
	return s.found.Refuse(field, format, args...)
}

func (s spec) checkSet(field, value string) *cloud.Finding {
	return s.require(value != "", field, "is required")
}

func (s spec) checkName(field, name string) {
	s.checkSet(field, name)
	s.checkOptionalName(field, name)
}

func (s spec) checkOptionalName(field, name string) *cloud.Finding {
	return s.require(name == "" || namePattern.MatchString(name), field,
		"%q is not a name: want %s", name, nameRule)
}

func (s spec) checkProject(field, id string) {
	s.require(id == "" || projectPattern.MatchString(id), field, "%q is not a project ID", id)
}

func checkOneOf[T ~string](s spec, field string, value T, allowed ...T) *cloud.Finding {
	return s.require(value == "" || slices.Contains(allowed, value), field, "%q is not one of %q", value, allowed)
}

func (s spec) checkMachine() {
	m := s.machine
	if m.Name != "" && !namePattern.MatchString(m.Name) {
		s.found.Add(cloud.SeverityError, "metadata.name", "%q cannot name a Compute Engine instance: want %s", m.Name,
			nameRule)
	}
	if label := clusterLabelPrefix + m.ClusterID; !isLabelKey(label) {
		s.found.Add(cloud.SeverityError, "metadata.labels",
			"cluster ID %q cannot be in a Compute Engine label: %q must be %s", m.ClusterID, label, labelRule)
	}
}

// originalGPUType is the original's path for the type of the first GPU.
const originalGPUType = "providerSpec.gpus.Type"

// checkSize checks the fields that InstanceSize needs.
func (s spec) checkSize() {
	s.require(s.zone() != "", "zone", "is required, such as us-central1-a").AsInvalid("")
	s.checkOptionalName("zone", s.zone()).AsInvalid(s.zone())
	s.checkSet("machineType", s.MachineType).AsRequired()
	s.checkOptionalName("machineType", s.MachineType)
	s.require(len(s.GPUs) <= 1, "gpus", "an instance takes one type of GPU").AsTooMany(len(s.GPUs))
	hasOwnGPUs := s.series() == "a2" || s.series() == "a3"
	if len(s.GPUs) > 0 && hasOwnGPUs {
		s.found.Refuse("gpus", "machine type %s comes with its own GPUs and takes no more", s.MachineType).
			AsInvalid(s.GPUs[0].Type)
	}
	each("gpus", s.GPUs, func(field string, gpu machinev1.GCPGPUConfig) {
		s.checkSet(field+".type", gpu.Type).AsRequired().At(originalGPUType)
		s.checkOptionalName(field+".type", gpu.Type)
		s.require(gpu.Count >= 0, field+".count", "must not be negative")
	})
}

func (s spec) series() string {
	series, _, _ := strings.Cut(s.MachineType, "-")
	return series
}

func (s spec) checkDisks() {
	if s.require(len(s.Disks) > 0, "disks", "a boot disk is required").AsRequired() != nil {
		return
	}
	each("disks", s.Disks, s.checkDisk)
	s.require(s.Disks[0] == nil || s.Disks[0].Boot, "disks[0].boot", "the first disk must be the boot disk")
	boots := func(d *machinev1.GCPDisk) bool { return d != nil && d.Boot }
	s.require(!slices.ContainsFunc(s.Disks[1:], boots), "disks", "only the first disk may be a boot disk")
}

func (s spec) checkDisk(field string, d *machinev1.GCPDisk) {
	if s.require(d != nil, field, "must not be null") != nil {
		return
	}
	_, isImage := parseImage(d.Image)
	s.require(d.Image != "" || !d.Boot, field+".image", "is required on the boot disk")
	s.require(d.Image == "" || isImage, field+".image",
		"%q is not NAME or projects/PROJECT/global/images/[family/]NAME", d.Image)
	s.require(d.SizeGB >= 0 && d.SizeGB <= maxDiskGB, field+".sizeGb", "must be between 0 and %d", maxDiskGB).
		AsInvalid(d.SizeGB)
	s.checkOptionalName(field+".type", d.Type)
	s.checkLabels(field+".labels", d.Labels)
	if d.EncryptionKey != nil {
		s.checkEncryption(field+".encryptionKey", *d.EncryptionKey)
	}
}

func (s spec) checkEncryption(field string, e machinev1.GCPEncryptionKeyReference) {
	if e.KMSKey == nil {
		s.require(e.KMSKeyServiceAccount == "", field+".kmsKeyServiceAccount", "needs kmsKey")
		return
	}
	field += ".kmsKey"
	s.checkSet(field+".name", e.KMSKey.Name)
	s.checkSet(field+".keyRing", e.KMSKey.KeyRing)
	s.checkSet(field+".location", e.KMSKey.Location)
	s.checkProject(field+".projectID", e.KMSKey.ProjectID)
}

func (s spec) checkNetworks() {
	s.require(len(s.NetworkInterfaces) > 0, "networkInterfaces", "at least one is required").AsRequired()
	each("networkInterfaces", s.NetworkInterfaces, func(field string, nic *machinev1.GCPNetworkInterface) {
		if s.require(nic != nil, field, "must not be null") != nil {
			return
		}
		s.checkOptionalName(field+".network", nic.Network)
		s.checkOptionalName(field+".subnetwork", nic.Subnetwork)
		s.checkProject(field+".projectID", nic.ProjectID)
		s.require(nic.ProjectID == "" || nic.Network+nic.Subnetwork != "", field+".projectID",
			"needs network or subnetwork")
	})
}

func (s spec) checkLabels(field string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		s.require(key != cloud.OwnerTag && key != cloud.TokenTag, field, "key %q is Muster's own", key)
		s.require(isLabelKey(key), field, "key %q: want %s, starting with a letter", key, labelRule)
		s.require(isLabelValue(labels[key]), field, "value %q of %s: want %s", labels[key], key, labelRule)
	}
	// The launch token is one more label.
	count := len(s.labels(labels)) + 1
	s.require(count <= maxLabels, field, "%d labels, with the cluster's and Muster's, are more than %d", count,
		maxLabels)
}

func (s spec) checkMetadata() {
	seen := map[string]bool{}
	each("gcpMetadata", s.Metadata, func(field string, item *machinev1.GCPMetadata) {
		if s.require(item != nil, field, "must not be null") != nil {
			return
		}
		s.require(metadataKeyPattern.MatchString(item.Key), field+".key",
			"%q: want 1 to 128 letters, digits, hyphens or underscores", item.Key)
		s.require(!seen[item.Key], field+".key", "%q is given twice", item.Key)
		s.require(item.Value == nil || len(*item.Value) <= maxMetadataValue, field+".value",
			"is longer than %d bytes", maxMetadataValue)
		seen[item.Key] = true
	})
}

func (s spec) checkServiceAccounts() {
	s.require(len(s.ServiceAccounts) <= 1, "serviceAccounts", "an instance takes one service account").
		AsInvalid(fmt.Sprint(len(s.ServiceAccounts), " service accounts supplied"))
	each("serviceAccounts", s.ServiceAccounts, func(field string, sa machinev1.GCPServiceAccount) {
		s.checkSet(field+".email", sa.Email).AsRequired()
	})
}

func (s spec) checkScheduling() {
	checkOneOf(s, "provisioningModel", ptr.Deref(s.ProvisioningModel, ""), machinev1.GCPSpotInstance).
		AsInvalid(s.ProvisioningModel)
	checkOneOf(s, "onHostMaintenance", s.OnHostMaintenance, machinev1.MigrateHostMaintenanceType,
		machinev1.TerminateHostMaintenanceType).AsInvalid(s.OnHostMaintenance)
	checkOneOf(s, "restartPolicy", s.RestartPolicy, machinev1.RestartPolicyAlways, machinev1.RestartPolicyNever).
		AsInvalid(s.RestartPolicy)
	checkOneOf(s, "confidentialCompute", s.ConfidentialCompute,
		machinev1.ConfidentialComputePolicyDisabled, machinev1.ConfidentialComputePolicyEnabled,
		machinev1.ConfidentialComputePolicySEV, machinev1.ConfidentialComputePolicySEVSNP,
		machinev1.ConfidentialComputePolicyTDX).AsInvalid(s.ConfidentialCompute)
	s.require(!s.Preemptible || !s.spot(), "provisioningModel", "cannot be combined with preemptible").AsForbidden()
	s.require(s.RestartPolicy != machinev1.RestartPolicyAlways || !s.interruptible(),
		"restartPolicy", "a preemptible or Spot instance cannot restart by itself")
	blocker := s.migrationBlocker()
	migrates := s.require(s.OnHostMaintenance != machinev1.MigrateHostMaintenanceType || blocker == "",
		"onHostMaintenance", "must be Terminate, because %s rules out live migration", blocker)
	if len(s.GPUs) > 0 {
		migrates.AsForbidden()
	}
}

// The values of every shielding policy.
const (
	enabled  = "Enabled"
	disabled = "Disabled"
)

// originalTPM is the field that the original blames for integrity monitoring without a vTPM.
const originalTPM = "providerSpec.shieldedInstanceConfig.virtualizedTrustedPlatformModule"

func (s spec) checkShielding() {
	const field = "shieldedInstanceConfig."
	c := s.ShieldedInstanceConfig
	checkOneOf(s, field+"secureBoot", c.SecureBoot, enabled, disabled).AsInvalid(c.SecureBoot)
	checkOneOf(s, field+"virtualizedTrustedPlatformModule", c.VirtualizedTrustedPlatformModule, enabled, disabled).
		AsInvalid(c.VirtualizedTrustedPlatformModule)
	checkOneOf(s, field+"integrityMonitoring", c.IntegrityMonitoring, enabled, disabled).
		AsInvalid(c.IntegrityMonitoring)
	s.require(c.IntegrityMonitoring != enabled || c.VirtualizedTrustedPlatformModule != disabled,
		field+"integrityMonitoring", "needs virtualizedTrustedPlatformModule").AsInvalid(disabled).At(originalTPM)
}

func (s spec) checkResourceTags() {
	const field = "resourceManagerTags"
	seen, count := map[string]bool{}, len(s.resourceTags())
	s.require(count <= maxResourceTags, field, "%d tags, with the cluster's, are more than %d", count, maxResourceTags)
	each(field, s.ResourceManagerTags, func(field string, tag machinev1.ResourceManagerTag) {
		name := tag.ParentID + "/" + tag.Key
		s.checkSet(field+".parentID", tag.ParentID)
		s.checkSet(field+".key", tag.Key)
		s.checkSet(field+".value", tag.Value)
		s.require(!seen[name], field+".key", "%q is given twice", name)
		seen[name] = true
	})
}
