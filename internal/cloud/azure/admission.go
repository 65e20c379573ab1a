package azure

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

// usualCredentials is the Secret that OpenShift provides.
const usualCredentials = "azure-cloud-credentials"

func (provider) Schema() cloud.Schema {
	return cloud.Schema{
		Type: reflect.TypeFor[machinev1.AzureMachineProviderSpec](),
		// The credentials Secret or the platform implies these.
		Implied: []string{"location", "resourceGroup", "networkResourceGroup"},
	}
}

func (p provider) Defaults(m cloud.Candidate) (d cloud.Defaults) {
	c, _ := parse(m.Machine)
	if !c.decoded {
		return nil
	}
	s, cluster := c.spec, m.ClusterName()
	d.Fill("vmSize", s.VMSize, m.ForArch("Standard_D4s_V3", "Standard_D4ps_V5"))
	if s.Vnet == "" && s.Subnet == "" && cluster != "" {
		d.Set("vnet", cluster+"-vnet")
		d.Set("subnet", cluster+"-worker-subnet")
	}
	switch {
	case s.Image != machinev1.Image{}:
	case m.Admitted:
		// This is the default up to OpenShift 4.20. The later one, below, would be newer than such a cluster.
		group := cmp.Or(of(m.Platform.Status.Azure).ResourceGroupName, cluster+"-rg")
		d.Set("image.resourceID", galleryImage(group, cluster, m.ForArch(cluster, cluster+"-gen2")))
	case s.SecurityProfile == nil:
		d.Set("image.publisher", "azureopenshift")
		d.Set("image.offer", "aro4")
		d.Set("image.sku", m.ForArch("aro_420", "420-arm"))
		d.Set("image.version", "9.6.20251015")
	case cluster != "":
		// A security profile needs a second-generation image, which the installer puts in a gallery.
		d.Set("image.resourceID", galleryImage(cluster+"-rg", cluster, cluster+"-gen2"))
	}
	spec, _ := p.Parse(m.Machine)
	d.FillSecrets(m, spec, usualCredentials)
	if ref := of(s.CredentialsSecret); ref.Name != "" || m.Expects(usualCredentials) {
		d.Fill("credentialsSecret.namespace", ref.Namespace, m.Namespace)
	}
	return d
}

// galleryImage returns the ID of an image in the gallery that OpenShift's installer makes for a cluster.
func galleryImage(resourceGroup, cluster, image string) string {
	return fmt.Sprintf("/resourceGroups/%s/providers/Microsoft.Compute/galleries/gallery_%s/images/%s/versions/latest",
		resourceGroup, strings.ReplaceAll(cluster, "-", "_"), image)
}

func (provider) Review(m cloud.Candidate) cloud.Findings {
	c, _ := parse(m.Machine)
	if !c.decoded {
		return c.found
	}
	s, image := c.spec, c.spec.Image
	c.found.CheckAPIVersion(s.APIVersion, "azureproviderconfig.openshift.io")
	c.refuseIf(image.ResourceID != "" && image != machinev1.Image{ResourceID: image.ResourceID}, "image.resourceID",
		"cannot be combined with image's other fields").AsRequired()
	c.refuseIf(s.OSDisk.DiskSizeGB == 0, "osDisk.diskSizeGB", "is required, from 1 to 4095").AsInvalid(0)
	ephemeral := s.OSDisk.DiskSettings.EphemeralStorageLocation != ""
	c.refuseIf(ephemeral && s.OSDisk.CachingType == "", "osDisk.cachingType", "must be ReadOnly for an ephemeral disk").
		AsInvalid("")
	boot := of(s.Diagnostics.Boot)
	c.refuseIf(boot.StorageAccountType == machinev1.AzureManagedAzureDiagnosticsStorage && boot.CustomerManaged != nil,
		"diagnostics.boot.customerManaged", "cannot be set when storageAccountType is AzureManaged").
		AsInvalid(boot.CustomerManaged)
	name := cmp.Or(of(m.Platform.Status.Azure).CloudName, configv1.AzurePublicCloud)
	if s.SpotVMOptions != nil && name != configv1.AzurePublicCloud {
		c.found.Warn("spotVMOptions", "%s may not offer spot VMs", name)
	}
	return c.found
}
