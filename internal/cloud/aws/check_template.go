package aws

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// A templateReport collects a check for each field.
type templateReport struct {
	checks []cloud.Check
	// rejection is the first error that rejected the credentials themselves.
	rejection error
}

// add records the look-up of a field. found says what the look-up found, if it succeeded.
func (r *templateReport) add(field, found string, err error) {
	check := held(field, "%s", found)
	switch {
	case err == nil:
	case rejectsCredentials(err):
		r.rejection = cmp.Or(r.rejection, err)
		check = notChecked(field, "AWS does not accept the credentials")
	case faultsRequest(err):
		check = notHeld(field, "%s", withoutField(err))
	default:
		check = unanswered(field, err)
	}
	r.checks = append(r.checks, check)
}

func (k checker) checkTemplate(ctx context.Context, c config) []cloud.Check {
	var r templateReport
	if err := c.checkRoomForTags(); err != nil {
		r.add("tags", "", err)
	}
	size, err := k.InstanceSize(ctx, c.machine)
	r.add("instanceType", "region "+k.region+" offers "+c.InstanceType, err)
	found, err := k.lookUpImage(ctx, c, size.Arch)
	r.add("ami", found, err)
	found, err = k.lookUpSubnet(ctx, c)
	r.add("subnet", found, err)
	if len(c.SecurityGroups) > 0 {
		found, err = k.lookUpGroups(ctx, c.SecurityGroups)
		r.add("securityGroups", found, err)
	}
	for n, lb := range c.LoadBalancers {
		r.add(fmt.Sprintf("loadBalancers[%d]", n), lb.Name+" exists", k.lookUpBalancer(ctx, lb))
	}
	if id := c.dedicatedHost().ID; id != "" {
		r.add("placement.host", id+" exists", k.lookUpHost(ctx, id))
	}
	if r.rejection != nil {
		r.checks = append(r.checks, notHeld("credentialsSecret", "%v", r.rejection))
	}
	return append(r.checks, c.unreadableFields()...)
}

// imageArchitectures has Kubernetes' names for the architectures of images.
var imageArchitectures = map[types.ArchitectureValues]string{
	types.ArchitectureValuesX8664: "amd64", types.ArchitectureValuesArm64: "arm64",
}

// lookUpImage also compares the image with the instance type's architecture, unless that is "".
func (k checker) lookUpImage(ctx context.Context, c config, architecture string) (string, error) {
	image, err := k.newestImage(ctx, queryFor(c.AMI))
	if built := imageArchitectures[image.architecture]; built != "" && architecture != "" && built != architecture {
		err = cloud.InvalidField("ami", "%s is for %s, and %s is %s", image.id, built, c.InstanceType, architecture)
	}
	return image.id + " is available", err
}

func (k checker) lookUpSubnet(ctx context.Context, c config) (string, error) {
	subnet, err := k.findSubnet(ctx, c)
	found := subnet.id + " is in " + subnet.zone
	if zone := c.Placement.AvailabilityZone; zone != "" && zone != subnet.zone {
		found += ", so Machines launch there and not in " + zone
	}
	return found, err
}

// lookUpGroups finds the groups as a launch does, and then asks for those that a launch takes on trust.
func (k checker) lookUpGroups(ctx context.Context, refs []machinev1.AWSResourceReference) (string, error) {
	var byID query
	for _, ref := range refs {
		byID.ids = append(byID.ids, queryFor(ref).ids...)
	}
	ids, err := k.findGroups(ctx, refs)
	if err == nil && len(byID.ids) > 0 {
		_, err = k.groups.Load(ctx, byID.String(), func() ([]string, error) { return k.describeGroups(ctx, byID) })
	}
	return fmt.Sprintf("found %v", ids), err
}

func (k checker) lookUpBalancer(ctx context.Context, lb machinev1.LoadBalancerReference) (err error) {
	if lb.Type == machinev1.ClassicLoadBalancerType {
		_, err = k.inClassic(ctx, lb.Name, cloud.Instance{})
	} else {
		_, err = k.groupsToJoin(ctx, lb.Name)
	}
	return err
}

func (k checker) lookUpHost(ctx context.Context, id string) error {
	h, err := k.describeHost(ctx, id)
	if gone := h == nil || released(*h); err == nil && gone {
		return sdkutil.BlockedField("placement.host", "dedicated host %s does not exist, or is released", id)
	}
	return err
}

// unreadableFields returns a check for each thing that the spec names, and that Muster's role has no read for.
func (c config) unreadableFields() []cloud.Check {
	var checks []cloud.Check
	add := func(named bool, field string) {
		if named {
			checks = append(checks, notChecked(field, "OpenShift's role cannot read it"))
		}
	}
	add(launch{config: c}.instanceProfile() != nil, "iamInstanceProfile")
	add(value(c.KeyName) != "", "keyName")
	add(c.PlacementGroupName != "", "placementGroupName")
	add(c.CapacityReservationID != "", "capacityReservationId")
	for n, d := range c.BlockDevices {
		add(hasKMSKey(d), fmt.Sprintf("blockDevices[%d].ebs.kmsKey", n))
	}
	return checks
}

func hasKMSKey(d machinev1.BlockDeviceMappingSpec) bool {
	return volumeRequest(value(d.EBS)).KmsKeyId != nil
}
