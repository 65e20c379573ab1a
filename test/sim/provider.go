package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// providerSpec is the little that the simulated providers read.
type providerSpec struct {
	Kind        string `json:"kind"`
	Type        string `json:"type"`
	Zone        string `json:"zone"`
	Credentials string `json:"credentials"`
	Spot        bool   `json:"spot,omitempty"`
	Image       string `json:"image,omitempty"`
}

const (
	pool = "pool/web"
	// membershipCheck is how often Muster makes sure that an instance is in its pools.
	membershipCheck = 10 * time.Minute
)

// provider does for the model what the real ones do through their SDKs.
type provider struct{ p *process }

func (pr provider) Traits() cloud.Traits { return pr.p.w.flavour.Traits }

func (pr provider) Parse(m cloud.Machine) (cloud.Spec, error) {
	s, f := decodeSpec(m.ProviderSpec), pr.p.w.flavour
	spec := cloud.Spec{
		Credentials: cloud.SecretRef{Namespace: namespace, Name: s.Credentials}, UserDataSecret: userDataSecret,
		SideResources: f.nics,
	}
	if f.byName {
		spec.Place = s.Zone
	}
	if f.batches {
		spec.MaxBatch = maxBatch
	}
	if f.pools {
		spec.Memberships = []string{pool}
	}
	if s.Type == "" {
		return spec, cloud.InvalidField("type", "is required")
	}
	return spec, nil
}

func (pr provider) Connect(_ context.Context, access cloud.Access) (cloud.Account, error) {
	w := pr.p.w
	id, key := w.account(string(access.Secret["account"])), string(access.Secret["key"])
	return &account{flavour: w.flavour, p: pr.p, c: w.cloud, id: id, key: key}, nil
}

type account struct {
	*flavour
	p   *process
	c   *simCloud
	id  cloudsim.Account
	key string
	// deletions are the IDs whose deletion this connection can follow to its end.
	deletions []string
}

// ask makes one request of the cloud, which may refuse it.
func ask[T any](a *account, o op, subject string, do func() (T, error)) (T, error) {
	return effect(a.p, o, subject, func() (none T, err error) {
		switch fault := a.c.Admit(cloudsim.Call{Account: a.id, Action: o.name, Mutating: o.changes}); {
		case fault == cloudsim.Outage:
			return none, cloud.Errorf(cloud.Unknown, "the cloud has an internal error")
		case fault == cloudsim.Revoked || a.key == a.c.revoked:
			return none, cloud.Errorf(cloud.Unauthorised, "the credentials are rejected")
		case fault == cloudsim.Throttle:
			return none, &cloud.Error{Class: cloud.Throttled, Message: "too many requests", RetryAfter: a.retryAfter}
		}
		return do()
	})
}

// tell is ask for a request whose reply has no body.
func (a *account) tell(o op, subject string, do func() error) error {
	return errorOf(ask(a, o, subject, func() (struct{}, error) { return struct{}{}, do() }))
}

// read returns the instances that a read shows, among those that keep accepts.
func (a *account) read(view cloudsim.View, list bool, keep func(*cloudsim.Instance) bool) []cloud.Instance {
	var out []cloud.Instance
	now, ledger, m := a.c.Now(), a.c.ledger(), a.c.misleading
	for n := range ledger {
		i := &ledger[n]
		// Nothing but a list leads to a duplicate, so lists do not lag behind its launch.
		duplicate := i.Tags[duplicateTag] != ""
		if a.c.w.now < m.until && m.hides(i, list) || i.Account != a.id || !keep(i) {
			continue
		}
		seen, ok := i.Seen(view, now)
		if !ok && duplicate {
			seen, ok = i.Timeline[0], true
		}
		if ok && (seen.State != cloudsim.Terminated || !a.byName && now.Sub(seen.At) < cloudMemory) {
			out = append(out, a.c.describe(i, seen))
		}
	}
	return out
}

// holder returns the instance that a direct read shows under a name, if any.
func (a *account) holder(place, name string) []cloud.Instance {
	found := a.read(cloudsim.ByID, false, func(i *cloudsim.Instance) bool { return i.Zone == place && i.Name == name })
	return found[max(len(found)-1, 0):]
}

// occupant returns the instance that truly has a name, or nil.
func (a *account) occupant(place, name string) *cloudsim.Instance {
	return a.c.newest(func(i *cloudsim.Instance) bool {
		return i.Account == a.id && i.Zone == place && i.Name == name && a.c.state(i) != cloudsim.Terminated
	})
}

func (a *account) List(_ context.Context, search cloud.Search) ([]cloud.Instance, error) {
	return ask(a, opList, "", func() ([]cloud.Instance, error) {
		return a.listAroundOutage(a.read(cloudsim.BySearch, true,
			func(i *cloudsim.Instance) bool { return i.Tags[clusterTag] == search.ClusterID }))
	})
}

func (a *account) Lookup(_ context.Context, refs []cloud.Ref) ([]cloud.Instance, error) {
	return ask(a, opLookup, "", func() (found []cloud.Instance, _ error) {
		var unanswered []cloud.Ref
		for _, ref := range refs {
			if a.canAnswer(ref) {
				found = append(found, a.lookUp(ref)...)
			} else {
				unanswered = append(unanswered, ref)
			}
		}
		if len(unanswered) > 0 {
			return found, &cloud.Partial{Cause: errZoneDown, Unanswered: unanswered}
		}
		return found, nil
	})
}

func (a *account) lookUp(ref cloud.Ref) []cloud.Instance {
	wanted := func(i *cloudsim.Instance) bool {
		return i.Account == a.id && ref.Matches(cloud.Instance{ID: i.ID, Token: i.Token, Position: positionOf(i),
			ProviderID: i.ProviderID, StatusID: i.ID})
	}
	switch {
	case !a.byName && ref.ID == "" && ref.Token != "":
		// A token is found by a search.
		return a.read(cloudsim.BySearch, false, wanted)
	case !a.byName:
		return a.read(cloudsim.ByID, false, wanted)
	case ref.ProviderID != "":
		// It names a place and a name, which outrank the ref's.
		if i := a.c.newest(func(i *cloudsim.Instance) bool { return i.ProviderID == ref.ProviderID }); i != nil {
			ref.Place, ref.Name = i.Zone, i.Name
		}
	}
	found := a.holder(ref.Place, ref.Name)
	if i := a.c.newest(wanted); i != nil && cmp.Or(ref.ID, ref.Token) != "" &&
		!slices.ContainsFunc(found, ref.Matches) {
		found = append(found, a.standIn(i)...)
	}
	return found
}

// standIn returns what operations prove about an instance that cannot be read.
func (a *account) standIn(i *cloudsim.Instance) []cloud.Instance {
	truth, _ := i.Seen(cloudsim.Truth, a.c.Now())
	proof := a.c.describe(i, truth)
	switch {
	case a.c.Now().Sub(truth.At) >= cloudMemory:
	case a.operations && (proof.Ended() || truth.At.Equal(proof.Created)):
		proof.Owner, proof.Clusters, proof.Addresses = "", nil, nil
		return []cloud.Instance{proof}
	case truth.State == cloudsim.Terminated && slices.Contains(a.deletions, i.ID):
		return []cloud.Instance{proof}
	}
	return nil
}

func (a *account) Resolve(_ context.Context, m cloud.Machine) (json.RawMessage, error) {
	a.c.names[m.Owner] = m.Name
	return ask(a, opResolve, m.Name, func() (json.RawMessage, error) {
		return json.RawMessage(`{"image":"latest"}`), nil
	})
}

func (a *account) Launch(_ context.Context, r cloud.Request) (cloud.Instance, error) {
	want := a.asked(r)
	if err := a.refuseStray(want.Name); err != nil {
		return cloud.Instance{}, err
	}
	if a.nics {
		if err := a.createNIC(want); err != nil {
			return cloud.Instance{}, err
		}
	}
	return ask(a, opLaunch, want.Name, func() (cloud.Instance, error) { return a.insert(want) })
}

func (a *account) asked(r cloud.Request) cloudsim.Instance {
	m, spec := r.Machine, decodeSpec(r.Machine.ProviderSpec)
	return cloudsim.Instance{
		Account: a.id, Zone: cmp.Or(m.Place, spec.Zone), Name: m.Name, Type: spec.Type, Spot: spec.Spot, Token: r.Token,
		Tags: map[string]string{clusterTag: m.ClusterID, cloud.OwnerTag: m.Owner},
	}
}

// createNIC gives up on the launch when it is slow, as a real context's deadline would.
func (a *account) createNIC(i cloudsim.Instance) error {
	began := a.c.w.now
	err := a.tell(opCreateNIC, i.Name, func() error {
		switch nic, exists := a.c.Get(a.id, nicKind, i.Zone+"/"+i.Name); {
		case len(a.holder(i.Zone, i.Name)) > 0:
			return cloud.Errorf(cloud.Blocked, "the name is taken")
		case !exists:
			a.putSide(nicKind, i.Zone, i.Name, i.Tags[cloud.OwnerTag])
		case !nic.Gone.IsZero():
			return cloud.Errorf(cloud.Blocked, "the NIC is being deleted")
		}
		return nil
	})
	if err == nil && a.c.w.now > began {
		return cloud.Errorf(cloud.Blocked, "the deadline passed before the VM was asked for")
	}
	return err
}

func (a *account) putSide(kind, place, name, owner string) {
	tags := map[string]string{machineTag: name, cloud.OwnerTag: owner}
	a.c.Put(cloudsim.Resource{Account: a.id, Kind: kind, ID: place + "/" + name, Side: true, Tags: tags})
	a.c.w.did("creates", "the "+kind+" of "+name)
}

// insert is the cloud's side of a launch.
func (a *account) insert(want cloudsim.Instance) (cloud.Instance, error) {
	earlier := a.c.newest(func(i *cloudsim.Instance) bool { return i.Account == a.id && i.Token == want.Token })
	_, hasNIC := a.c.Get(a.id, nicKind, want.Zone+"/"+want.Name)
	switch {
	case a.zoneDown(want.Zone):
		return cloud.Instance{}, errZoneDown
	case earlier != nil && a.Replayable:
		if truth, _ := earlier.Seen(cloudsim.Truth, a.c.Now()); a.operations || truth.State != cloudsim.Terminated {
			return a.c.describe(earlier, truth), nil
		}
		return cloud.Instance{}, cloud.Errorf(cloud.Unknown, "the token's instance is already terminated")
	case a.byName && a.occupant(want.Zone, want.Name) != nil:
		if len(a.holder(want.Zone, want.Name)) == 0 {
			return cloud.Instance{}, cloud.Errorf(cloud.Unknown, "the name is taken by an instance that cannot be read")
		}
		return cloud.Instance{}, cloud.Errorf(cloud.Blocked, "the name is taken")
	case a.nics && !hasNIC:
		return cloud.Instance{}, cloud.Errorf(cloud.Blocked, "the NIC does not exist")
	}
	return a.start(want)
}

func (a *account) start(want cloudsim.Instance) (cloud.Instance, error) {
	i, err := a.c.launch(want)
	a.c.ranShort = a.c.ranShort || err != nil || slices.ContainsFunc(i.Timeline, failsLate)
	switch {
	case errors.Is(err, cloudsim.ErrQuota):
		return cloud.Instance{}, cloud.Errorf(cloud.Quota, "%v", err)
	case err != nil:
		return cloud.Instance{}, cloud.Errorf(cloud.NoCapacity, "%v", err)
	}
	return a.c.describe(&i, i.Timeline[0]), nil
}

func failsLate(s cloudsim.Change) bool { return s.Cause == cloudsim.ByLateFault }

func (a *account) Sync(_ context.Context, m cloud.Machine, i cloud.Instance) error {
	return a.tell(opJoin, m.Name, func() error {
		if truth := a.occupant(i.Place, i.Name); truth == nil || truth.ID != i.ID {
			return cloud.Errorf(cloud.Blocked, "the instance cannot be read")
		}
		if _, joined := a.c.Get(a.id, memberKind, i.Place+"/"+i.Name); !joined {
			a.putSide(memberKind, i.Place, i.Name, m.Owner)
		}
		return nil
	})
}

func (a *account) Leave(_ context.Context, m cloud.Machine, i cloud.Instance, _ []string) error {
	return a.tell(opLeave, m.Name, func() error {
		id, truth := i.Place+"/"+i.Name, a.occupant(i.Place, i.Name)
		if _, joined := a.c.Get(a.id, memberKind, id); joined && (truth == nil || truth.ID == i.ID) {
			a.c.Delete(a.id, memberKind, id)
			a.c.w.did("removes", "the "+memberKind+" of "+i.Name)
			if m := a.c.w.api.Machines.Find(i.Name); m != nil && m.DeletionTimestamp == nil &&
				a.c.w.backups[i.Name] != nil {
				// It was sent before a restore. Only the next check of memberships can tell.
				a.c.w.disturb(membershipCheck)
			}
		}
		return nil
	})
}

func (a *account) Terminate(_ context.Context, i cloud.Instance) error {
	return a.tell(opTerminate, i.Name, func() error {
		truth := a.c.newest(func(t *cloudsim.Instance) bool { return t.ID == i.ID && t.Account == a.id })
		readable := a.read(cloudsim.ByID, false, func(t *cloudsim.Instance) bool { return t == truth })
		if i.Missed {
			truth = a.reachedUnread(i, truth)
		}
		switch {
		case a.zoneDown(zoneOf(i.ProviderID)):
			return errZoneDown
		case truth == nil && i.Missed:
			return cloud.Errorf(cloud.NoSuchInstance, "there is no such instance")
		case truth != nil && a.operations && !a.c.live(truth):
			return nil
		case len(readable) == 0 && !i.Missed:
			return cloud.Errorf(cloud.Blocked, "the instance cannot be read")
		}
		a.deletions = append(a.deletions, i.ID)
		if a.c.live(truth) {
			a.c.changed("terminates", truth)
			a.c.w.checkTerminate(truth)
			must(a.c.Terminate(truth.ID, cloudsim.ByAPI))
		}
		return nil
	})
}

// reachedUnread returns what a termination reaches of an instance that reads miss, or nil. By
// name, that is whoever has the name, unless a read shows that it is another.
func (a *account) reachedUnread(i cloud.Instance, truth *cloudsim.Instance) *cloudsim.Instance {
	if a.byName {
		if holder := a.holder(i.Place, i.Name); len(holder) > 0 && holder[0].ID != i.ID && i.ID != "" {
			return nil
		}
		return a.occupant(i.Place, i.Name)
	}
	if i.ID == "" {
		truth = a.c.newest(func(t *cloudsim.Instance) bool { return t.ProviderID == i.ProviderID && t.Account == a.id })
	}
	if truth == nil || a.c.state(truth) == cloudsim.Terminated {
		return nil
	}
	// EC2 hides a new instance from writes for as long as from reads.
	if _, known := truth.Seen(cloudsim.ByID, a.c.Now()); !known {
		return nil
	}
	return truth
}

func (a *account) DeleteSideResources(_ context.Context, m cloud.Machine) error {
	return a.tell(opRelease, m.Name, func() error {
		nic, exists := a.c.Get(a.id, nicKind, m.Place+"/"+m.Name)
		own, attached := nic.Tags[cloud.OwnerTag] == m.Owner, a.occupant(m.Place, m.Name) != nil
		switch {
		case !exists || !own && (!m.Adopted || attached):
			return nil
		case attached:
			return cloud.Errorf(cloud.Blocked, "the NIC is still attached")
		case nic.Gone.IsZero():
			nic.Gone = a.c.Now().Add(500 * time.Millisecond)
			a.c.Put(nic)
			a.c.w.did("removes", "the NIC of "+m.Name)
		}
		return cloud.Errorf(cloud.Blocked, "the NIC is being deleted")
	})
}

func (*account) InstanceSize(context.Context, cloud.Machine) (cloud.InstanceSize, error) {
	return cloud.InstanceSize{}, cloud.Errorf(cloud.Blocked, "the simulated clouds have no catalogue")
}
