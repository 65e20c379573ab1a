package rules

import (
	"fmt"
	"reflect"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Parsed is a Machine with its providerSpec, providerStatus and launch record decoded. It holds nothing that was
// learnt from the cloud since the Machine was last written.
type Parsed struct {
	Machine   *machinev1.Machine
	Authority authority.Verdict
	// Record is the Machine's launch record or, if it has none of its own, the record that its other fields imply.
	Record launchrecord.Record

	traits cloud.Traits
	// defaulter is nil unless the provider has defaults that a launch decides.
	defaulter cloud.LaunchDefaulter
	// view is the Machine as its provider sees it.
	view   cloud.Machine
	spec   cloud.Spec
	status cloud.Status
	// invalid is why the spec cannot be launched, or nil.
	invalid *cloud.Error
	// editedSinceLaunch is true if the spec now asks for a different instance from the one that was launched.
	editedSinceLaunch bool
	// outranked is true if the Machine names an instance that its own stored record does not.
	outranked bool
	// specAccount is the account that the spec names. The launch record's account takes precedence.
	specAccount cloud.AccountKey
	// unmanageable is why Muster cannot manage the Machine at all, or nil.
	unmanageable *wait
}

// Parse decodes a Machine.
func Parse(m *machinev1.Machine, providers cloud.Providers, platform cloud.Platform) Parsed {
	s := Parsed{Machine: m, Authority: authority.OfMachine(m), view: providerView(m, platform)}
	kind := providers.KindOf(s.view.ProviderSpec)
	provider := providers.ForKind(kind)

	stored, err := storedRecord(m)
	if stored != nil && stored.Machine.Names(m) && !leftNothing(*stored) {
		// The instance stays on its cloud, whatever becomes of the spec.
		provider = providers.Named(stored.Account.Provider)
	}
	if provider != nil {
		s.decodeProviderFields(provider, kind)
	}
	if err != nil {
		s.unmanageable = &wait{reason: conditions.IntentUnreadable, message: fmt.Sprintf(
			"annotation %s cannot be read, so nothing is launched or terminated: %v", launchrecord.Annotation, err)}
		return s
	}
	s.Record = s.effectiveRecord(stored)
	s.unmanageable = s.whyUnmanageable(provider, kind)
	s.editedSinceLaunch = s.applySpecEdits(provider)
	return s
}

// IsCurrent reports whether Parse would return the same again for that Machine and platform.
func (s Parsed) IsCurrent(m *machinev1.Machine, platform cloud.Platform) bool {
	return s.Machine != nil && s.Machine.UID == m.UID && s.Machine.ResourceVersion == m.ResourceVersion &&
		reflect.DeepEqual(&s.view.Platform, &platform)
}

func (s Parsed) phase() string { return mapi.Phase(s.Machine) }

func (s Parsed) failed() bool { return mapi.IsFailed(s.Machine) }

func providerView(m *machinev1.Machine, platform cloud.Platform) cloud.Machine {
	view := cloud.Machine{
		Namespace: m.Namespace,
		Name:      m.Name,
		Owner:     cloud.Owner(m.Namespace, m.Name),
		ClusterID: m.Labels[machinev1.MachineClusterIDLabel],
		Role:      m.Labels[mapi.RoleLabel],
		Set:       m.Labels[mapi.SetLabel],
		Windows:   m.Labels[mapi.OSLabel] == "Windows",
		Platform:  platform,
	}
	if value := m.Spec.ProviderSpec.Value; value != nil {
		view.ProviderSpec = value.Raw
	}
	return view
}

// storedRecord returns the launch record in a Machine's annotation, or nil. The record may be another Machine's.
func storedRecord(m *machinev1.Machine) (*launchrecord.Record, error) {
	value, found := m.Annotations[launchrecord.Annotation]
	if !found {
		return nil, nil
	}
	record, err := launchrecord.Decode(value)
	if err != nil {
		return nil, err
	}
	return &record, nil
}

// leftNothing reports whether a record's launch is closed and has left nothing in its account. The Machine is then
// free to follow its spec to another account.
func leftNothing(r launchrecord.Record) bool {
	return r.Stage == launchrecord.Closed && !r.SideResources && !r.Adopted && len(r.Duplicates) == 0
}

// hasNothing reports whether a record knows of nothing in any account.
func hasNothing(r launchrecord.Record) bool { return r.Stage == launchrecord.None || leftNothing(r) }

// mayOwnResources reports whether a record is one that is stored, and may have something in its account.
func mayOwnResources(r launchrecord.Record) bool { return r.Stage.Stored() && !leftNothing(r) }

func (s *Parsed) decodeProviderFields(provider cloud.Provider, kind string) {
	s.traits = provider.Traits()
	s.defaulter, _ = provider.(cloud.LaunchDefaulter)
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
	s.specAccount = cloud.AccountKey{Provider: s.traits.Name, Scope: spec.Scope, Credentials: spec.Credentials}
}

// effectiveRecord returns the launch record that applies to the Machine. The stored record may be missing, may come
// from a backup of the Machine, or may have been copied from another Machine's manifest.
func (s *Parsed) effectiveRecord(stored *launchrecord.Record) launchrecord.Record {
	m := s.Machine
	identity := launchrecord.Identity{Namespace: m.Namespace, Name: m.Name, UID: m.UID}
	fresh := launchrecord.Record{
		Machine: identity, Account: s.specAccount, Cluster: s.view.ClusterID, Place: s.spec.Place,
	}
	if stored != nil && stored.Machine == identity {
		record := *stored
		if leftNothing(record) {
			copyLocation(&record, fresh)
		}
		//plant:outranked-record
		if s.namesUnrecordedInstance(record) {
			s.outranked = true
			return s.asUnverified(record)
		}
		return record
	}

	providerID := mapi.ProviderID(m)
	restored := stored != nil && stored.Machine.Names(m)
	switch {
	case restored && providerID != "" && sameProviderID(providerID, stored.Instance.ProviderID):
		return s.readopted(*stored, identity)
	case providerID != "" || s.status.ID != "" || len(m.Status.Addresses) > 0:
		fresh.Stage, fresh.Adopted = launchrecord.Unverified, true
	case restored:
		// The launch that the backup records is looked for, and never replayed.
		if !leftNothing(*stored) {
			copyLocation(&fresh, *stored)
		}
		fresh.Stage = launchrecord.Unsure
		fresh.SideResources, fresh.Adopted = stored.SideResources, stored.Adopted
		//plant:foreign-finalizer
	case hasFinalizer(m) && stored == nil && !Unlaunched(m):
		// The original added this finalizer, and may have launched. A finalizer beside another Machine's
		// record proves no such thing, because it was copied with that record.
		fresh.Stage, fresh.Adopted = launchrecord.Unsure, true
	}
	return fresh
}

// copyLocation copies the fields that say where to look for a Machine's instance.
func copyLocation(to *launchrecord.Record, from launchrecord.Record) {
	to.Account, to.Cluster, to.Place, to.SeenWith = from.Account, from.Cluster, from.Place, from.SeenWith
}

// readopted returns the record of a Machine that was restored from a backup while it had an instance. The instance is
// adopted as it is now, whatever the backup says of its state.
func (s *Parsed) readopted(record launchrecord.Record, identity launchrecord.Identity) launchrecord.Record {
	record.Machine = identity
	record.Stage = launchrecord.Born
	record.Number = 0
	record.Launch = launchrecord.Launch{Token: record.Launch.Token}
	record.Instance.End = ""
	record.Duplicates = nil
	record.DrainStarted = time.Time{}
	// The instance may have joined its load balancers only after the backup.
	record.Memberships = union(record.Memberships, s.spec.Memberships)
	return record
}

func (s *Parsed) whyUnmanageable(provider cloud.Provider, kind string) *wait {
	launched := mayOwnResources(s.Record)
	switch {
	case provider == nil && launched:
		return &wait{reason: conditions.UnsupportedProvider, message: fmt.Sprintf(
			"it was launched on %q, which this release does not serve", s.Record.Account.Provider)}
	case provider == nil && len(s.view.ProviderSpec) == 0:
		return &wait{reason: conditions.InvalidMachine, message: "spec.providerSpec.value is required"}
	case provider == nil && kind == "":
		return &wait{reason: conditions.InvalidMachine, message: "providerSpec.value.kind is required"}
	case provider == nil:
		return &wait{reason: conditions.UnsupportedProvider, message: fmt.Sprintf(
			"providerSpec.value.kind: Muster has no provider for %q", kind)}
	case s.Record.Cluster == "" && s.Record.Stage != launchrecord.Unverified && !launched:
		return &wait{reason: conditions.InvalidMachine,
			message: "label " + machinev1.MachineClusterIDLabel + " is required"}
	}
	return nil
}
