package gcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/cloud"
)

// parallelReads bounds the requests that one Lookup has in flight.
const parallelReads = 8

func (a *account) List(ctx context.Context, clusterID string) ([]cloud.Instance, error) {
	label := clusterLabelPrefix + clusterID
	if !isLabelKey(label) {
		// No instance can carry it.
		return nil, nil
	}
	request := &computepb.AggregatedListInstancesRequest{
		Project: a.project, Filter: new(fmt.Sprintf("labels.%s = %s", label, clusterLabelValue)),
	}
	found, err := list(ctx, a, "instances.aggregatedList", a.pace.heavyReads, compute.NewInstancesRESTClient,
		func(c *compute.InstancesClient, page string) ([]*computepb.Instance, string, error) {
			it := c.AggregatedList(ctx, request, once)
			_, next, err := it.InternalFetch(pageSize, page)
			if err != nil {
				return nil, "", err
			}
			instances, err := whole(it.Response.(*computepb.InstanceAggregatedList))
			return instances, next, err
		})
	if err != nil {
		return nil, err
	}
	return a.observeAll(ctx, found), nil
}

// whole returns a page's instances, unless the cloud left a zone out of it.
func whole(page *computepb.InstanceAggregatedList) ([]*computepb.Instance, error) {
	var instances []*computepb.Instance
	unreachable := page.GetUnreachables()
	for _, scope := range slices.Sorted(maps.Keys(page.GetItems())) {
		items := page.GetItems()[scope]
		instances = append(instances, items.GetInstances()...)
		if items.GetWarning().GetCode() == "UNREACHABLE" {
			unreachable = append(unreachable, scope)
		}
	}
	if len(unreachable) == 0 && page.GetWarning().GetCode() != "PARTIAL_SUCCESS" {
		return instances, nil
	}
	slices.Sort(unreachable)
	return nil, cloud.Errorf(cloud.Unknown, "the list is incomplete: Compute Engine could not reach %s",
		cmp.Or(strings.Join(slices.Compact(unreachable), ", "), "every zone"))
}

// observeAll adds what only operations tell: whether STOPPING is a deletion, and
// why an instance stopped. A finished stop is asked about only now and then, so
// a settled fleet costs next to nothing here.
func (a *account) observeAll(ctx context.Context, found []*computepb.Instance) []cloud.Instance {
	stopKey := func(in *computepb.Instance) string {
		return strconv.FormatUint(in.GetId(), 10) + in.GetLastStopTimestamp()
	}
	out := make([]cloud.Instance, len(found))
	// unexplained holds, for each zone, positions in out by ID.
	unexplained := map[string]map[string]int{}
	for n, in := range found {
		i := a.observe(in)
		if reason, known := a.stopReasons.Get(stopKey(in)); known && i.RawState == statusTerminated {
			i.Reason = reason
		} else if i.RawState == statusTerminated || i.RawState == statusStopping {
			if unexplained[i.Zone] == nil {
				unexplained[i.Zone] = map[string]int{}
			}
			unexplained[i.Zone][i.ID] = n
		}
		out[n] = i
	}
	for zone, positions := range unexplained {
		histories, err := a.histories(ctx, zone, slices.Sorted(maps.Keys(positions)))
		if err != nil {
			// Stopped is still true, so one zone's operations need not cost the whole list.
			continue
		}
		for id, n := range positions {
			i, in := &out[n], found[n]
			if histories[id].explain(i, parseTime(in.GetLastStartTimestamp())) && i.RawState == statusTerminated {
				a.stopReasons.Put(stopKey(in), i.Reason)
			}
		}
	}
	return out
}

// get returns whichever instance has the name, or nil.
func (a *account) get(ctx context.Context, zone, name string) (*computepb.Instance, error) {
	in, err := call(ctx, a, "instances.get", a.pace.reads, compute.NewInstancesRESTClient,
		func(c *compute.InstancesClient) (*computepb.Instance, error) {
			return c.Get(ctx, &computepb.GetInstanceRequest{Project: a.project, Zone: zone, Instance: name}, once)
		})
	if absent(err) || unknownZone(err) {
		return nil, nil
	}
	return in, err
}

func (a *account) Lookup(ctx context.Context, refs []cloud.Ref) ([]cloud.Instance, error) {
	refs = a.addressable(refs)
	holders := make([]*computepb.Instance, len(refs))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for n, ref := range refs {
		group.Go(func() (err error) {
			holders[n], err = cloud.Guarded(func() (*computepb.Instance, error) {
				return a.get(groupCtx, ref.Place, ref.Name)
			})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	found := a.observeAll(ctx, slices.DeleteFunc(holders, func(in *computepb.Instance) bool { return in == nil }))

	// Operations are read after instances, so that an insert which fails in
	// between is seen by one read or the other.
	unseen := map[string][]cloud.Ref{}
	for _, ref := range refs {
		if (ref.ID != "" || ref.Token != "") && !slices.ContainsFunc(found, ref.Matches) {
			unseen[ref.Place] = append(unseen[ref.Place], ref)
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(unseen)) {
		standIns, err := a.standIns(ctx, zone, unseen[zone])
		if err != nil {
			return nil, err
		}
		found = append(found, standIns...)
	}
	slices.SortStableFunc(found, func(x, y cloud.Instance) int { return cmp.Compare(x.ID, y.ID) })
	return slices.CompactFunc(found, func(x, y cloud.Instance) bool { return x.ID == y.ID }), nil
}

// addressable drops the refs that no instance could answer to. A providerID
// knows better than the spec where its instance is.
func (a *account) addressable(refs []cloud.Ref) []cloud.Ref {
	var out []cloud.Ref
	for _, ref := range refs {
		if where, ok := strings.CutPrefix(ref.ProviderID, "gce://"+a.project+"/"); ok && ref.ID == "" &&
			ref.Token == "" {
			ref.Place, ref.Name, _ = strings.Cut(where, "/")
		}
		if namePattern.MatchString(ref.Place) && namePattern.MatchString(ref.Name) {
			out = append(out, ref)
		}
	}
	return out
}

// standIns returns what operations prove about instances that cannot be read.
// Only an ID or a token will do: the operations on a name may be a namesake's.
func (a *account) standIns(ctx context.Context, zone string, refs []cloud.Ref) ([]cloud.Instance, error) {
	var tokens, ids []string
	for _, ref := range refs {
		if ref.ID == "" {
			tokens = append(tokens, ref.Token)
		}
	}
	launched, err := a.launchedIDs(ctx, zone, tokens)
	if err != nil {
		return nil, err
	}
	for n := range refs {
		refs[n].ID = cmp.Or(refs[n].ID, launched[refs[n].Token])
		ids = append(ids, refs[n].ID)
	}
	histories, err := a.histories(ctx, zone, ids)
	if err != nil {
		return nil, err
	}
	var out []cloud.Instance
	for _, ref := range refs {
		if i, proven := histories[ref.ID].standIn(a.sketch(ref)); proven {
			out = append(out, i)
		}
	}
	return out, nil
}
