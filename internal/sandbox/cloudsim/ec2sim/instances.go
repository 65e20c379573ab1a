package ec2sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// tombstoneLife is how long a terminated instance stays visible.
const tombstoneLife = time.Hour

// A sighting is an instance as one view shows it.
type sighting struct {
	cloudsim.Instance
	change cloudsim.Change
}

func (r region) instances(keep func(*cloudsim.Instance) bool) []cloudsim.Instance {
	return r.model.Instances(func(i *cloudsim.Instance) bool {
		return i.Account == r.account && i.Region == r.name && keep(i)
	})
}

func (r region) sight(i cloudsim.Instance, view cloudsim.View) (sighting, bool) {
	now := r.model.Now()
	change, ok := i.Seen(view, now)
	if change.State == cloudsim.Terminated {
		i.Tags = nil
		ok = now.Sub(change.At) < tombstoneLife
	}
	return sighting{i, change}, ok && !r.emptyReads
}

// instance finds an instance for a request that names it. Even a write misses
// one that reads do not show yet.
func (r region) instance(id string) (sighting, *apiError) {
	if err := instanceIDs.check(id); err != nil {
		return sighting{}, err
	}
	if i, ok := r.model.Instance(id); ok && i.Account == r.account && i.Region == r.name {
		if s, ok := r.sight(i, cloudsim.ByID); ok {
			return s, nil
		}
	}
	return sighting{}, instanceIDs.absent(id)
}

// named finds all of the instances, or none.
func (r region) named(ids []string) ([]sighting, *apiError) {
	var found []sighting
	for _, id := range ids {
		s, err := r.instance(id)
		if err != nil {
			return nil, err
		}
		found = append(found, s)
	}
	return found, nil
}

type describeInput struct {
	search
	InstanceID []string
}

type describeReply struct {
	Reservations []reservationXML `xml:"reservationSet>item"`
	NextToken    string           `xml:"nextToken,omitempty"`
}

// describeInstances cuts a page before it filters, so a page may be short or empty.
func (r region) describeInstances(in describeInput) (out describeReply, _ *apiError) {
	if err := in.Filter.check("instance-id", "client-token", "instance-state-name", "availability-zone",
		"instance-type"); err != nil {
		return out, err
	}
	ids, view, err := r.candidates(in)
	if err != nil {
		return out, err
	}
	ids, out.NextToken, err = page(in.search, 1000, ids, func(id string) string { return id })
	reservations := map[string]int{}
	for _, id := range ids {
		i, _ := r.model.Instance(id)
		s, shown := r.sight(i, view)
		if !shown || !in.Filter.match(s.attributes(), s.Tags) {
			continue
		}
		rendering := r.rendered(s)
		n, ok := reservations[rendering.reservation]
		if !ok {
			n = len(out.Reservations)
			reservations[rendering.reservation] = n
			out.Reservations = append(out.Reservations, reservationXML{ID: rendering.reservation})
		}
		out.Reservations[n].Instances = append(out.Reservations[n].Instances, rendering.xml)
	}
	return out, err
}

// candidates returns the IDs of what a request could match, and how it sees them.
func (r region) candidates(in describeInput) ([]string, cloudsim.View, *apiError) {
	if len(in.InstanceID) > 0 {
		if in.MaxResults != nil {
			return nil, nil, refuse("InvalidParameterCombination",
				"The parameter instancesSet cannot be used with the parameter maxResults")
		}
		_, err := r.named(in.InstanceID)
		return in.InstanceID, cloudsim.ByID, err
	}
	if ids := in.Filter.values("instance-id"); len(ids) > 0 {
		slices.Sort(ids)
		return slices.DeleteFunc(slices.Compact(ids), func(id string) bool {
			_, err := r.instance(id)
			return err != nil
		}), cloudsim.ByID, nil
	}
	var ids []string
	r.instances(func(i *cloudsim.Instance) bool {
		if _, ok := r.sight(*i, cloudsim.BySearch); ok {
			ids = append(ids, i.ID)
		}
		return false // spares copying the fleet for each page
	})
	return ids, cloudsim.BySearch, nil
}

func (s sighting) attributes() map[string]string {
	return map[string]string{
		"instance-id":         s.ID,
		"client-token":        s.Token,
		"instance-state-name": states[s.change.State].Name,
		"availability-zone":   s.Zone,
		"instance-type":       s.Type,
	}
}

type terminateInput struct{ InstanceID []string }

type stateChangeXML struct {
	ID       string   `xml:"instanceId"`
	Current  stateXML `xml:"currentState"`
	Previous stateXML `xml:"previousState"`
}

type terminateReply struct {
	Changes []stateChangeXML `xml:"instancesSet>item"`
}

// terminateInstances ends nothing if an ID is unknown, and nothing in the zone of a
// protected instance. It ends those of other zones, although the call fails.
func (r region) terminateInstances(in terminateInput) (out terminateReply, _ *apiError) {
	if len(in.InstanceID) == 0 {
		return out, refuse("InvalidParameterCombination", "No instances specified")
	}
	found, err := r.named(in.InstanceID)
	spared := map[string]bool{}
	for _, s := range found {
		if s.Protected && s.change.State != cloudsim.Terminated {
			spared[s.Zone] = true
			err = cmp.Or(err, refuse(
				"OperationNotPermitted",
				"The instance '%s' may not be terminated. Modify its 'disableApiTermination' instance attribute and try again.",
				s.ID,
			))
		}
	}
	for _, s := range found {
		if spared[s.Zone] {
			continue
		}
		previous := s.State(r.model.Now())
		if r.model.Terminate(s.ID, cloudsim.ByAPI) != nil {
			return out, instanceIDs.absent(s.ID)
		}
		after, _ := r.model.Instance(s.ID)
		out.Changes = append(out.Changes, stateChangeXML{s.ID, states[after.State(r.model.Now())], states[previous]})
	}
	return out, err
}
