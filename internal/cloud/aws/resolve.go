package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// choices are what Resolve chose. They are stored in launch records, so later releases must be able to
// read them.
type choices struct {
	Image      string   `json:"image"`
	RootDevice string   `json:"rootDevice,omitempty"`
	Subnet     string   `json:"subnet"`
	Zone       string   `json:"zone"`
	Groups     []string `json:"groups,omitempty"`
	// Carrier is true in a Wavelength zone, where public addresses belong to a mobile carrier.
	Carrier bool `json:"carrier,omitempty"`
}

type image struct {
	id, rootDevice string
	architecture   types.ArchitectureValues
}

type subnet struct{ id, zone string }

func (a *account) Resolve(ctx context.Context, m cloud.Machine) (json.RawMessage, error) {
	c, err := parse(m)
	if err := cmp.Or(err, c.checkRoomForTags()); err != nil {
		return nil, err
	}
	chosen, err := a.choose(ctx, c)
	if err != nil {
		return nil, err
	}
	// Waiting for this quota can take long. It is done here, before the launch record is written and
	// the send window opens.
	if err := a.pacer.wait(ctx, instancesLaunched); err != nil {
		return nil, err
	}
	return json.Marshal(chosen)
}

func (a *account) choose(ctx context.Context, c config) (choices, error) {
	image, err := a.findImage(ctx, c)
	if err != nil {
		return choices{}, err
	}
	subnet, err := a.findSubnet(ctx, c)
	if err != nil {
		return choices{}, err
	}
	chosen := choices{Image: image.id, RootDevice: image.rootDevice, Subnet: subnet.id, Zone: subnet.zone}
	if chosen.Groups, err = a.findGroups(ctx, c.SecurityGroups); err != nil {
		return choices{}, err
	}
	if c.PublicIP != nil {
		if chosen.Carrier, err = a.isWavelength(ctx, subnet.zone); err != nil {
			return choices{}, err
		}
	}
	return chosen, nil
}

// A query finds a resource by its ID or else by filters.
type query struct {
	ids     []string
	filters []machinev1.Filter
}

// queryFor adds the extra filters to a reference that has no ID.
func queryFor(ref machinev1.AWSResourceReference, extra ...machinev1.Filter) query {
	if id := idOf(ref); id != "" {
		return query{ids: []string{id}}
	}
	return query{filters: slices.Concat(ref.Filters, extra)}
}

// String is unambiguous, and serves as a cache key too.
func (q query) String() string {
	parts := slices.Clone(q.ids)
	for _, f := range q.filters {
		parts = append(parts, fmt.Sprintf("%s=%q", f.Name, f.Values))
	}
	return strings.Join(parts, " ")
}

func (q query) sdkFilters() []types.Filter {
	var filters []types.Filter
	for _, f := range q.filters {
		filters = append(filters, types.Filter{Name: new(f.Name), Values: f.Values})
	}
	return filters
}

// findImage makes no call if the spec says all that a launch needs to know of the image.
func (a *account) findImage(ctx context.Context, c config) (image, error) {
	if id := idOf(c.AMI); id != "" && !c.namesRootDevice() {
		return image{id: id}, nil
	}
	return a.newestImage(ctx, queryFor(c.AMI))
}

// newestImage picks the newest image that matches and can be launched.
func (a *account) newestImage(ctx context.Context, q query) (image, error) {
	return a.images.Load(ctx, q.String(), func() (image, error) {
		images, err := allPages(func(token *string) ([]types.Image, *string, error) {
			out, err := call(ctx, a, a.ec2.DescribeImages,
				&ec2.DescribeImagesInput{ImageIds: q.ids, Filters: q.sdkFilters(), NextToken: token})
			return value(out).Images, value(out).NextToken, err
		})
		if err != nil {
			return image{}, blame("ami", err)
		}
		images = slices.DeleteFunc(images, func(i types.Image) bool { return i.State != types.ImageStateAvailable })
		if len(images) == 0 {
			return image{}, sdkutil.BlockedField("ami", "no available image matches %s", q)
		}
		// Creation dates are all in UTC and of one length, so they sort as text.
		newest := slices.MaxFunc(images, func(x, y types.Image) int {
			return cmp.Or(cmp.Compare(value(x.CreationDate), value(y.CreationDate)),
				cmp.Compare(value(x.ImageId), value(y.ImageId)))
		})
		return image{value(newest.ImageId), value(newest.RootDeviceName), newest.Architecture}, nil
	})
}

// findSubnet picks the match with the lowest ID. A subnet named by ID decides the zone.
func (a *account) findSubnet(ctx context.Context, c config) (subnet, error) {
	var extra []machinev1.Filter
	if zone := c.Placement.AvailabilityZone; zone != "" {
		extra = append(extra, machinev1.Filter{Name: "availability-zone", Values: []string{zone}})
	}
	if len(c.Subnet.Filters) == 0 {
		extra = append(extra, machinev1.Filter{Name: "default-for-az", Values: []string{"true"}})
	}
	q := queryFor(c.Subnet, extra...)
	return a.subnets.Load(ctx, q.String(), func() (subnet, error) {
		subnets, err := allPages(func(token *string) ([]types.Subnet, *string, error) {
			out, err := call(ctx, a, a.ec2.DescribeSubnets,
				&ec2.DescribeSubnetsInput{SubnetIds: q.ids, Filters: q.sdkFilters(), NextToken: token})
			return value(out).Subnets, value(out).NextToken, err
		})
		if err != nil {
			return subnet{}, blame("subnet", err)
		}
		if len(subnets) == 0 {
			return subnet{}, sdkutil.BlockedField("subnet", "no subnet matches %s", q)
		}
		first := slices.MinFunc(subnets, func(x, y types.Subnet) int {
			return cmp.Compare(value(x.SubnetId), value(y.SubnetId))
		})
		return subnet{id: value(first.SubnetId), zone: value(first.AvailabilityZone)}, nil
	})
}

// findGroups returns the security groups' IDs. As in the original, an entry may match nothing as long
// as another matches, because installers list the group names of several OpenShift versions together.
func (a *account) findGroups(ctx context.Context, refs []machinev1.AWSResourceReference) ([]string, error) {
	var queries []query
	for _, ref := range refs {
		queries = append(queries, queryFor(ref))
	}
	return a.groups.Load(ctx, fmt.Sprintf("%q", queries), func() ([]string, error) {
		var ids []string
		for n, q := range queries {
			found, err := a.groupIDs(ctx, q)
			if err != nil {
				return nil, blame(fmt.Sprintf("securityGroups[%d]", n), err)
			}
			ids = append(ids, found...)
		}
		if len(ids) == 0 && len(refs) > 0 {
			return nil, sdkutil.BlockedField("securityGroups", "no security group matches any of %v", queries)
		}
		slices.Sort(ids)
		return slices.Compact(ids), nil
	})
}

func (a *account) groupIDs(ctx context.Context, q query) ([]string, error) {
	if len(q.ids) > 0 {
		return q.ids, nil
	}
	return a.describeGroups(ctx, q)
}

func (a *account) describeGroups(ctx context.Context, q query) ([]string, error) {
	return allPages(func(token *string) (ids []string, next *string, err error) {
		out, err := call(ctx, a, a.ec2.DescribeSecurityGroups,
			&ec2.DescribeSecurityGroupsInput{GroupIds: q.ids, Filters: q.sdkFilters(), NextToken: token})
		for _, group := range value(out).SecurityGroups {
			ids = append(ids, value(group.GroupId))
		}
		return ids, value(out).NextToken, err
	})
}

func (a *account) isWavelength(ctx context.Context, zone string) (bool, error) {
	return a.wavelength.Load(ctx, zone, func() (bool, error) {
		out, err := call(ctx, a, a.ec2.DescribeAvailabilityZones,
			&ec2.DescribeAvailabilityZonesInput{ZoneNames: []string{zone}})
		if err != nil {
			return false, err
		}
		if len(out.AvailabilityZones) == 0 {
			return false, sdkutil.BlockedField("placement.availabilityZone", "AWS does not list the zone %s", zone)
		}
		return value(out.AvailabilityZones[0].ZoneType) == "wavelength-zone", nil
	})
}
