// Package handover is the state machine that moves authority over one Machine or MachineSet between
// the Machine API and Cluster API. It is pure: State.Next names the next step, and package
// clusterapi/rules turns that step into writes.
//
// A hand-over to Cluster API goes Begin, AwaitMachineAPI, Commit, UnpauseTwin, FinishAtClusterAPI.
// A hand-over back goes Begin, PauseTwin, AwaitTwin, FinishAtMachineAPI.
package handover

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/authority"
)

// A Twin is the state of an object's twin in Cluster API, with all the twin's parts taken together.
type Twin int

// The states of a twin.
const (
	// TwinUnknown means that there may be a twin, and Muster cannot see it.
	TwinUnknown Twin = iota
	TwinAbsent
	// TwinRunning means that Muster has annotated no part as paused.
	TwinRunning
	// TwinPausePartlyRequested means that Muster has annotated some parts as paused, but not all.
	TwinPausePartlyRequested
	// TwinPauseRequested means that Muster has annotated every part, and some part does not report Paused yet.
	TwinPauseRequested
	// TwinPaused means that every part is annotated, and reports Paused.
	TwinPaused
)

// AnyPauseRequested reports whether Muster has annotated any part of the twin as paused.
func (t Twin) AnyPauseRequested() bool { return t >= TwinPausePartlyRequested }

// mayAct reports whether some part of the twin is known not to be annotated as paused.
func (t Twin) mayAct() bool { return t == TwinRunning || t == TwinPausePartlyRequested }

// State is all that the hand-over of one Machine or MachineSet depends on.
type State struct {
	// Requested is spec.authoritativeAPI, and Current is status.authoritativeAPI.
	Requested, Current machinev1.MachineAuthority
	// Synchronized is status.synchronizedAPI, the side that was last copied from.
	Synchronized machinev1.SynchronizedAPI
	// MachineAPIPaused is true when the Machine API object reports Paused=True, so no call of Muster's is in flight.
	MachineAPIPaused bool
	// Deleted is true when the Machine API object has a deletionTimestamp.
	Deleted bool
	// NeedsMachineAPIToDelete is true for a deleted Machine that has the Machine controller's finalizer, and
	// no twin to end its instance. Only the Machine API can then finish the deletion.
	NeedsMachineAPIToDelete bool

	Twin        Twin
	TwinDeleted bool

	// Blocked is true when the other API cannot take the object as it is.
	Blocked bool
	// Ready is true when the other API could take the object now.
	Ready bool
}

// A Step is the next thing to do, or to wait for.
type Step int

// The steps, in the order of a hand-over.
const (
	// Idle means that authority stays where it is.
	Idle Step = iota
	AwaitReady
	// Begin sets status.authoritativeAPI to Migrating, under which Muster's own controllers do not act.
	Begin
	PauseTwin
	AwaitTwin
	AwaitMachineAPI
	// Commit makes Cluster API the side that is copied from. It is the point of no return: a
	// cancellation after Commit is a whole hand-over back.
	Commit
	UnpauseTwin
	FinishAtMachineAPI
	FinishAtClusterAPI
)

// Source returns the side that is copied from. Copying goes on while Migrating, so that an edit in
// the middle of a hand-over delays the hand-over and cannot hang it.
func (s State) Source() machinev1.MachineAuthority {
	switch {
	case s.Current != authority.Migrating:
		return s.Current
	case s.Synchronized != "":
		return machinev1.MachineAuthority(s.Synchronized)
	case s.Requested == authority.ClusterAPI && !s.Twin.mayAct():
		// The original began this hand-over, and does not record the side that it began from.
		return authority.MachineAPI
	}
	return authority.ClusterAPI
}

// Target returns where authority is to go. An object that is deleted or blocked goes back to its source.
func (s State) Target() machinev1.MachineAuthority {
	switch {
	case s.NeedsMachineAPIToDelete:
		return authority.MachineAPI
	case s.Deleted || s.TwinDeleted || s.Blocked:
		return s.Source()
	}
	return s.Requested
}

// Next returns the next step.
//
// Two objects cannot be written at once, so safety rests on two properties. Whether the twin may be
// unpaused depends on the stored Machine API object alone. And no version of that object which
// allows UnpauseTwin can also lead to FinishAtMachineAPI. Writes that were decided from an earlier
// version are stopped by recordVersionOnParts in package clusterapi/rules.
func (s State) Next() Step {
	source, target := s.Source(), s.Target()
	switch {
	case s.Current == authority.ClusterAPI && s.Twin.AnyPauseRequested() && s.MachineAPIPaused:
		return UnpauseTwin
	case s.Current != authority.Migrating && source == target:
		return Idle
	case s.Current != authority.Migrating && !s.Ready:
		return AwaitReady
	case s.Current != authority.Migrating:
		return Begin
	case source == authority.MachineAPI:
		return s.nextFromMachineAPI(target)
	}
	return s.nextFromClusterAPI(target)
}

// nextFromMachineAPI is the next step while Migrating, with the Machine API as the source.
func (s State) nextFromMachineAPI(target machinev1.MachineAuthority) Step {
	switch {
	case target == authority.MachineAPI:
		// The twin has not been unpaused, so there is nothing to undo.
		return FinishAtMachineAPI
	case !s.MachineAPIPaused:
		return AwaitMachineAPI
	case !s.Ready:
		return AwaitReady
	}
	return Commit
}

// nextFromClusterAPI is the next step while Migrating, with Cluster API as the source. That is so
// after Commit, and during a hand-over back.
func (s State) nextFromClusterAPI(target machinev1.MachineAuthority) Step {
	toClusterAPI := target == authority.ClusterAPI
	switch {
	case s.Twin == TwinUnknown:
		return AwaitReady
	case toClusterAPI && !s.MachineAPIPaused:
		return AwaitMachineAPI
	case toClusterAPI && s.Twin.AnyPauseRequested() && s.Requested == authority.ClusterAPI && !s.Deleted:
		return UnpauseTwin
	case toClusterAPI:
		// A twin that is still paused is unpaused after this step has been stored.
		return FinishAtClusterAPI
	case s.Twin.mayAct():
		return PauseTwin
	//plant:await-pause
	case s.Twin == TwinPauseRequested:
		return AwaitTwin
	case !s.Ready:
		return AwaitReady
	}
	return FinishAtMachineAPI
}
