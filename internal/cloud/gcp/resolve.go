package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// choices are what Resolve chose. They are stored on the Machine, so JSON keys may be added but never changed.
type choices struct {
	Project string `json:"project"`
	// Images has each disk's image, or "" for a blank disk. An image family is replaced by its current image,
	// if that can be read.
	Images []string `json:"images"`
	// UEFI and Windows describe the boot image.
	UEFI    bool `json:"uefi,omitempty"`
	Windows bool `json:"windows,omitempty"`
	// BootImageUnread is true if the credentials may not read the boot image, so that UEFI is not known.
	BootImageUnread bool `json:"bootImageUnread,omitempty"`
	// BuiltInGPUs is true if the machine type comes with accelerators.
	BuiltInGPUs bool `json:"builtInGPUs,omitempty"`
}

func (a *account) Resolve(ctx context.Context, m cloud.Machine) (json.RawMessage, error) {
	s, err := parse(m)
	if err != nil {
		return nil, err
	}
	machineType, err := a.machineType(ctx, s)
	if err != nil {
		return nil, err
	}
	c := choices{Project: a.project, Images: make([]string, len(s.Disks)),
		BuiltInGPUs: len(machineType.GetAccelerators()) > 0}
	for n, disk := range s.Disks {
		ref, ok := parseImage(disk.Image)
		if !ok {
			continue
		}
		ref.project = cmp.Or(ref.project, a.project)
		image, err := a.image(ctx, ref, s.zone())
		switch {
		case badParameter(err):
			return nil, cloud.InvalidField(fmt.Sprintf("disks[%d].image", n), "%v", err)
		case err == nil:
			ref.name, ref.family = image.GetName(), false
		case !isForbidden(err):
			// The permission to use an image does not include reading it, so a refusal is left to the insert.
			return nil, err
		}
		c.Images[n] = ref.path()
		if disk.Boot {
			c.BootImageUnread = err != nil
			c.UEFI, c.Windows = hasFeature(image, "UEFI_COMPATIBLE"), m.Windows || hasFeature(image, "WINDOWS")
		}
	}
	if err := sdkutil.TakeTurn(ctx, insertCall, a.pacer.launches); err != nil {
		return nil, err
	}
	out, _ := json.Marshal(c) // strings and booleans always encode
	return out, nil
}

// LaunchDefaults turns shielding off for a boot image that is known to lack UEFI. Like the original, it leaves a
// providerSpec alone that sets any part of the shielding.
func (provider) LaunchDefaults(m cloud.Machine, chosen json.RawMessage) (d cloud.Defaults) {
	var c choices
	if json.Unmarshal(chosen, &c) != nil || c.UEFI || c.BootImageUnread {
		return nil
	}
	if s, err := decode(m); err != nil || s.ShieldedInstanceConfig != (machinev1.GCPShieldedInstanceConfig{}) {
		return nil
	}
	for _, policy := range []string{"secureBoot", "virtualizedTrustedPlatformModule", "integrityMonitoring"} {
		d.Set("shieldedInstanceConfig."+policy, disabled)
	}
	return d
}

func hasFeature(image *computepb.Image, feature string) bool {
	return slices.ContainsFunc(image.GetGuestOsFeatures(), func(f *computepb.GuestOsFeature) bool {
		return f.GetType() == feature
	})
}

// image reads an image. It asks for a family's current image by zone, because a new image reaches the
// zones one by one.
func (a *account) image(ctx context.Context, ref imageRef, zone string) (*computepb.Image, error) {
	return a.images.Load(ctx, fmt.Sprint(ref, zone), func() (*computepb.Image, error) {
		if !ref.family {
			return call(ctx, a, "images.get", a.pacer.reads, compute.NewImagesRESTClient,
				func(c *compute.ImagesClient) (*computepb.Image, error) {
					return c.Get(ctx, &computepb.GetImageRequest{Project: ref.project, Image: ref.name}, noRetry)
				})
		}
		view, err := call(ctx, a, "imageFamilyViews.get", a.pacer.reads, compute.NewImageFamilyViewsRESTClient,
			func(c *compute.ImageFamilyViewsClient) (*computepb.ImageFamilyView, error) {
				return c.Get(ctx,
					&computepb.GetImageFamilyViewRequest{Project: ref.project, Zone: zone, Family: ref.name}, noRetry)
			})
		return view.GetImage(), err
	})
}

func (a *account) machineType(ctx context.Context, s spec) (*computepb.MachineType, error) {
	t, err := a.machineTypes.Load(ctx, s.zone()+"/"+s.MachineType, func() (*computepb.MachineType, error) {
		return call(ctx, a, "machineTypes.get", a.pacer.reads, compute.NewMachineTypesRESTClient,
			func(c *compute.MachineTypesClient) (*computepb.MachineType, error) {
				return c.Get(ctx, &computepb.GetMachineTypeRequest{Project: a.project, Zone: s.zone(),
					MachineType: s.MachineType}, noRetry)
			})
	})
	// A missing project and a missing machine type have the same code, so only the cloud's text tells them apart.
	if isNotFound(err) && s.ProjectID == "" && !strings.Contains(cloudMessage(err), "/machineTypes/") {
		// The missing project came from the credentials, which can be corrected.
		return nil, cloud.Errorf(cloud.Unauthorised, "%v", err)
	}
	return t, blameSpec(err)
}
