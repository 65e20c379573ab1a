package aws

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster/muster/internal/cloud"
)

// EC2's limits on one DescribeInstances call.
const (
	pageSize        = 1000
	maxFilterValues = 200
)

var wildcards = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`)

// exactFilter returns a filter that matches the values literally, with wildcards escaped.
func exactFilter(name string, values ...string) []types.Filter {
	filter := types.Filter{Name: &name}
	for _, v := range values {
		filter.Values = append(filter.Values, wildcards.Replace(v))
	}
	return []types.Filter{filter}
}

// Lookup uses filters even for IDs, because one unknown ID in the InstanceIds parameter fails the whole call.
func (a *account) Lookup(ctx context.Context, refs []cloud.Ref) ([]cloud.Instance, error) {
	wanted := map[string][]string{}
	for _, ref := range refs {
		if filter, v := filterFor(ref); v != "" {
			wanted[filter] = append(wanted[filter], v)
		}
	}
	var searches [][]types.Filter
	for _, filter := range slices.Sorted(maps.Keys(wanted)) {
		slices.Sort(wanted[filter])
		for chunk := range slices.Chunk(slices.Compact(wanted[filter]), maxFilterValues) {
			searches = append(searches, exactFilter(filter, chunk...))
		}
	}
	return a.search(ctx, searches...)
}

// filterFor returns the filter and value that find a Ref. The value is "" if it could match nothing.
// Anyone may edit the fields that a Ref is made from, and a value that EC2 rejects would fail the
// lookup of every other Ref.
func filterFor(ref cloud.Ref) (filter, v string) {
	switch {
	case ref.ID == "" && ref.Token != "":
		filter, v = "client-token", ref.Token
	case ref.ID == "" && ref.ProviderID != "":
		filter, v = "instance-id", path.Base(ref.ProviderID)
	case ref.ID != "" || ref.StatusID != "":
		filter, v = "instance-id", cmp.Or(ref.ID, ref.StatusID)
	default:
		filter, v = "tag:"+nameTag, ref.Name
	}
	if len(wildcards.Replace(v)) > 255 || strings.ContainsFunc(v, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return filter, ""
	}
	return filter, v
}

// search returns the instances that any of the searches finds, sorted by ID and without duplicates.
func (a *account) search(ctx context.Context, searches ...[]types.Filter) ([]cloud.Instance, error) {
	found := map[string]types.Instance{}
	for _, filters := range searches {
		described, err := a.describe(ctx, filters)
		if err != nil {
			return nil, err
		}
		for _, i := range described {
			found[value(i.InstanceId)] = i
		}
	}
	instances := make([]cloud.Instance, 0, len(found))
	for _, id := range slices.Sorted(maps.Keys(found)) {
		domains, err := a.loadDomains(ctx, value(found[id].VpcId))
		if err != nil {
			return nil, err
		}
		instances = append(instances, a.observe(found[id], domains))
	}
	return instances, nil
}

func (a *account) describe(
	ctx context.Context, filters []types.Filter, options ...func(*ec2.Options),
) ([]types.Instance, error) {
	return allPages(func(token *string) (instances []types.Instance, next *string, err error) {
		in := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(pageSize)), NextToken: token}
		out, err := call(ctx, a, a.ec2.DescribeInstances, in, options...)
		for _, r := range value(out).Reservations {
			instances = append(instances, r.Instances...)
		}
		return instances, value(out).NextToken, err
	})
}
