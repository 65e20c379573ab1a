package rules

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Subject is what a Machine says about itself.
type Subject struct {
	Machine   *machinev1.Machine
	Authority authority.Verdict
	// Intent is the Machine's record, or the one implied when it has none.
	Intent launchrecord.Intent

	traits cloud.Traits
	// view is the Machine as its provider sees it.
	view   cloud.Machine
	spec   cloud.Spec
	status cloud.Status
	// invalid is why the spec cannot be launched.
	invalid *cloud.Error
	// edited says that the spec would launch something other than it did.
	edited bool
	// asked is the account that the spec names, which a record outranks.
	asked cloud.AccountKey
	// obstacle is why the Machine cannot be handled at all.
	obstacle *wait
}

// Read interprets a Machine.
func Read(m *machinev1.Machine, providers cloud.Providers, platform cloud.Platform) Subject {
	s := Subject{Machine: m, Authority: authority.OfMachine(m)}
	s.view = cloud.Machine{
		Namespace: m.Namespace, Name: m.Name, Owner: cloud.Owner(m.Namespace, m.Name),
		ClusterID: m.Labels[machinev1.MachineClusterIDLabel], Role: m.Labels[mapi.RoleLabel],
		Set:     m.Labels[mapi.SetLabel],
		Windows: m.Labels[mapi.OSLabel] == "Windows", Platform: platform,
	}
	if value := m.Spec.ProviderSpec.Value; value != nil {
		s.view.ProviderSpec = value.Raw
	}
	kind := cloud.KindOf(s.view.ProviderSpec)
	provider := providers.ForKind(kind)
	record, found, err := recordOf(m)
	if err != nil {
		s.obstacle = &wait{reason: conditions.IntentUnreadable, message: fmt.Sprintf(
			"annotation %s cannot be read, so nothing is launched or terminated: %v", launchrecord.Annotation, err)}
		if provider != nil {
			s.parse(provider, kind)
		}
		return s
	}
	if found && record.Machine.Namespace == m.Namespace && record.Machine.Name == m.Name && !spent(record) {
		provider = providers.Named(record.Account.Provider)
	}
	if provider != nil {
		s.parse(provider, kind)
	}
	s.Intent = s.own(record, found)
	s.obstacle = s.obstacleFor(provider, kind)
	s.edited = s.compareWithLaunch(provider)
	return s
}

// Reads reports whether Read would return the same again.
func (s Subject) Reads(m *machinev1.Machine, platform cloud.Platform) bool {
	return s.Machine != nil && s.Machine.UID == m.UID && s.Machine.ResourceVersion == m.ResourceVersion &&
		reflect.DeepEqual(&s.view.Platform, &platform)
}

func recordOf(m *machinev1.Machine) (record launchrecord.Intent, found bool, err error) {
	value, found := m.Annotations[launchrecord.Annotation]
	if found {
		record, err = launchrecord.Decode(value)
	}
	return record, found, err
}

// spent reports whether a record has left nothing in its account, which frees
// the Machine to follow its spec to another.
func spent(i launchrecord.Intent) bool {
	return i.Stage == launchrecord.Closed && !i.SideResources && !i.Adopted && len(i.Duplicates) == 0
}

func (s *Subject) parse(provider cloud.Provider, kind string) {
	s.traits = provider.Traits()
	if raw := s.Machine.Status.ProviderStatus; raw != nil {
		s.status = s.traits.Status.Read(raw.Raw)
	}
	s.view.Host = s.status.Host
	if kind != s.traits.SpecKind {
		s.invalid = cloud.InvalidField("kind", "must stay %s", s.traits.SpecKind)
		return
	}
	spec, err := provider.Parse(s.view)
	s.spec, s.invalid = spec, cloud.Classify(err)
	s.asked = cloud.AccountKey{Provider: s.traits.Name, Scope: spec.Scope, Credentials: spec.Credentials}
}

// own returns the record that holds for this Machine.
func (s *Subject) own(record launchrecord.Intent, found bool) launchrecord.Intent {
	m := s.Machine
	me := launchrecord.Identity{Namespace: m.Namespace, Name: m.Name, UID: m.UID}
	providerID := ptr.Deref(m.Spec.ProviderID, "")
	fresh := launchrecord.Intent{Machine: me, Account: s.asked, Cluster: s.view.ClusterID, Place: s.spec.Place}
	restored := found && record.Machine.Namespace == me.Namespace && record.Machine.Name == me.Name

	switch {
	case found && record.Machine == me:
		if spent(record) {
			record.Account, record.Cluster, record.Place, record.SeenWith = fresh.Account, fresh.Cluster, fresh.Place, nil
		}
		return record
	case restored && providerID != "" && strings.EqualFold(providerID, record.Instance.ProviderID):
		// The instance is re-adopted as it is now, whatever the backup says of it.
		record.Machine, record.Stage, record.Number = me, launchrecord.Born, 0
		record.Launch = launchrecord.Launch{Token: record.Launch.Token}
		record.Duplicates, record.DrainStarted, record.Instance.End = nil, fresh.DrainStarted, ""
		// It may have joined its load balancers only after the backup.
		record.Memberships = union(record.Memberships, s.spec.Memberships)
		return record
	case providerID != "" || s.status.ID != "" || len(m.Status.Addresses) > 0:
		fresh.Stage, fresh.Adopted = launchrecord.Claimed, true
	case restored:
		// Its predecessor's launch is looked up, and never replayed.
		if !spent(record) {
			fresh.Account, fresh.Cluster, fresh.Place, fresh.SeenWith = record.Account, record.Cluster, record.Place, record.SeenWith
		}
		fresh.Stage, fresh.SideResources, fresh.Adopted = launchrecord.Unsure, record.SideResources, record.Adopted
		//plant:foreign-finalizer
	case hasFinalizer(m) && !found && !Unlaunched(m):
		// This finalizer is the original's. Beside another Machine's record, it came with the copy.
		fresh.Stage, fresh.Adopted = launchrecord.Unsure, true
	}
	return fresh
}

func (s *Subject) obstacleFor(provider cloud.Provider, kind string) *wait {
	launched := s.Intent.Stage.Stored() && !spent(s.Intent)
	switch {
	case provider == nil && launched:
		return &wait{reason: conditions.UnsupportedProvider, message: fmt.Sprintf(
			"it was launched on %q, which this release does not serve", s.Intent.Account.Provider)}
	case provider == nil && len(s.view.ProviderSpec) == 0:
		return &wait{reason: conditions.InvalidMachine, message: "spec.providerSpec.value is required"}
	case provider == nil && kind == "":
		return &wait{reason: conditions.InvalidMachine, message: "providerSpec.value.kind is required"}
	case provider == nil:
		return &wait{reason: conditions.UnsupportedProvider, message: fmt.Sprintf(
			"providerSpec.value.kind: Muster has no provider for %q", kind)}
	case s.Intent.Cluster == "" && s.Intent.Stage != launchrecord.Claimed && !launched:
		return &wait{reason: conditions.InvalidMachine,
			message: "label " + machinev1.MachineClusterIDLabel + " is required"}
	}
	return nil
}

func hasFinalizer(m *machinev1.Machine) bool {
	return slices.Contains(m.Finalizers, machinev1.MachineFinalizer)
}

func (s Subject) phase() string { return ptr.Deref(s.Machine.Status.Phase, "") }

// Watched reports whether deciding takes a Sighting.
func (s Subject) Watched() bool {
	deleting := s.Machine.DeletionTimestamp != nil
	switch {
	case s.obstacle != nil || deleting && !hasFinalizer(s.Machine):
		return false
	case !s.Authority.Ours():
		return s.lettingGo()
	case s.Intent.Stage == launchrecord.None || spent(s.Intent):
		// Nobody can have launched for it, and nobody will.
		return !deleting && s.invalid == nil && s.phase() != machinev1.PhaseFailed
	}
	return true
}

// lettingGo reports whether a launch stands between the Machine and its pause.
func (s Subject) lettingGo() bool {
	return s.Intent.Stage == launchrecord.Open && s.obstacle == nil && hasFinalizer(s.Machine) &&
		conditions.Get(s.Machine.Status.Conditions, conditions.Paused).Status != corev1.ConditionTrue
}

// Home is the inventory that holds the Machine's instance, or would.
func (s Subject) Home() inventory.Key {
	return inventory.Key{Account: s.Intent.Account, Cluster: s.Intent.Cluster}
}

// NewHome is the same inventory through other credentials that the spec has come
// to name. The Machine moves there only when they show its instance: to take
// their word for its absence would be to trust the wrong account.
func (s Subject) NewHome() (inventory.Key, bool) {
	key := s.Home()
	key.Account.Credentials = s.asked.Credentials
	return key, key != s.Home() && s.asked.Provider != "" && s.Intent.Instance.ID != ""
}

// Shows reports whether a sighting holds the instance of the Machine's record.
func (s Subject) Shows(sighting inventory.Sighting) bool {
	_, ok := sighting.Find(s.ref(s.Intent))
	return ok && sighting.Err == nil
}

// Query is what to ask the inventory.
func (s Subject) Query(memory *Memory) inventory.Query {
	i := s.Intent
	// Nothing settles the absence of a failed or a contested Machine's instance, so it must not hold launches back.
	disowned := s.phase() == machinev1.PhaseFailed ||
		conditions.Get(s.Machine.Status.Conditions, conditions.Ready).Reason == conditions.InstanceContested
	expected := !disowned && (i.Stage == launchrecord.Claimed || i.Stage == launchrecord.Born && i.Instance.End == "")
	q := inventory.Query{
		Name: s.Machine.Name, Owner: s.view.Owner, Epoch: memory.epoch,
		Urgent: i.Stage == launchrecord.Launched || i.Instance.End == launchrecord.Accepted ||
			memory.terminating(i.Instance),
		SeenWith: i.SeenWith, Confirmed: s.confirmed(),
		//plant:kubelet-vouches
		KubeletLives: memory.lease.renewed,
	}
	if i.Instance.End != launchrecord.Terminated {
		q.Wants = append(q.Wants, inventory.Want{Ref: s.ref(i), Expected: expected})
	}
	for _, d := range i.Duplicates {
		if d.End != launchrecord.Terminated {
			q.Wants = append(q.Wants, inventory.Want{Ref: s.heldRef(d, "")})
		}
	}
	return q
}

// ref identifies the Machine's own instance, as well as the record can.
func (s Subject) ref(i launchrecord.Intent) cloud.Ref {
	ref := cloud.Ref{Name: s.Machine.Name, Place: i.Place}
	switch {
	case i.Instance != (launchrecord.Held{}):
		return s.heldRef(i.Instance, i.Launch.Token)
	case i.Stage == launchrecord.Open:
		ref.Token, ref.Position = i.Launch.Token, i.Launch.Position
	case i.Stage == launchrecord.Claimed || i.Stage == launchrecord.Lost:
		ref.ProviderID, ref.StatusID = ptr.Deref(s.Machine.Spec.ProviderID, ""), s.status.ID
	}
	return ref
}

func (s Subject) heldRef(h launchrecord.Held, token string) cloud.Ref {
	return cloud.Ref{ID: h.ID, Token: token, ProviderID: h.ProviderID, Name: s.Machine.Name, Place: h.Place}
}

// ProviderIDs lists the providerIDs whose Nodes and other claimants matter.
func (s Subject) ProviderIDs(sighting inventory.Sighting) []string {
	ids := []string{cmp.Or(s.Intent.Instance.ProviderID, ptr.Deref(s.Machine.Spec.ProviderID, ""))}
	for _, d := range s.Intent.Duplicates {
		ids = append(ids, d.ProviderID)
	}
	for _, i := range sighting.Instances {
		ids = append(ids, i.ProviderID)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}
