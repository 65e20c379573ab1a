// Package handover is the state machine that moves authority between the two APIs.
package handover

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/authority"
)

// A Twin is the state of an object's counterpart in Cluster API, all parts together.
type Twin int

// The states of a twin.
const (
	// TwinUnknown means that Muster cannot look, and there may be one.
	TwinUnknown Twin = iota
	TwinAbsent
	// TwinFree means that Muster holds no part paused.
	TwinFree
	TwinPartlyHeld
	// TwinHeld means that it holds every part, and some controller has yet to say that it stopped.
	TwinHeld
	TwinPaused
)

// Standing is all that the hand-over of one Machine or MachineSet depends on.
type Standing struct {
	// Requested is spec.authoritativeAPI, and API is status.authoritativeAPI.
	Requested, API machinev1.MachineAuthority
	// Copied is status.synchronizedAPI.
	Copied machinev1.SynchronizedAPI
	// LetGo says that Machine API reports Paused=True.
	LetGo bool
	// Deleted says that the Machine API object is. Unattended adds that it has an
	// instance or the lifecycle's finalizer, and no twin to see to that.
	Deleted, Unattended bool

	Twin        Twin
	TwinDeleted bool

	// Blocked says that the other API cannot take it as it is; Ready, that it could now.
	Blocked, Ready bool
}

// A Step is the next thing to do, or to wait for.
type Step int

// The steps, in the order of a hand-over.
const (
	// Rest means that authority is where it can and should be.
	Rest Step = iota
	AwaitReady
	// Begin sets Migrating, under which neither API acts.
	Begin
	PauseTwin
	AwaitTwin
	AwaitMachineAPI
	// Commit makes Cluster API the side that is copied from. It is the point of no
	// return: to cancel after it is to hand the object back.
	Commit
	UnpauseTwin
	FinishAtMachineAPI
	FinishAtClusterAPI
)

// Source returns the side that is copied from. Copying goes on while Migrating, so
// that an edit in the middle delays a hand-over and cannot hang it.
func (s Standing) Source() machinev1.MachineAuthority {
	switch {
	case s.API != authority.Migrating:
		return s.API
	case s.Copied != "":
		return machinev1.MachineAuthority(s.Copied)
	case s.Requested == authority.ClusterAPI && s.Twin != TwinFree && s.Twin != TwinPartlyHeld:
		// The original began this, and does not record where from.
		return authority.MachineAPI
	}
	return authority.ClusterAPI
}

// Target returns where authority is to go. Whatever is deleted or blocked goes
// back to its source.
func (s Standing) Target() machinev1.MachineAuthority {
	switch {
	case s.Unattended:
		return authority.MachineAPI
	case s.Deleted || s.TwinDeleted || s.Blocked:
		return s.Source()
	}
	return s.Requested
}

// Next returns the next step.
//
// No two objects can be written at once, so safety rests on this: whether the twin
// may be unpaused depends on the stored Machine API object alone, and no version
// that allows it can lead to FinishAtMachineAPI. Package mirror does the rest.
func (s Standing) Next() Step {
	source, target := s.Source(), s.Target()
	held := s.Twin >= TwinPartlyHeld
	switch {
	case s.API == authority.ClusterAPI && held && s.LetGo:
		return UnpauseTwin
	case s.API != authority.Migrating && source == target:
		return Rest
	case s.API != authority.Migrating && !s.Ready:
		return AwaitReady
	case s.API != authority.Migrating:
		return Begin
	case source == authority.MachineAPI:
		return s.leaveMachineAPI(target)
	}
	return s.leaveClusterAPI(target, held)
}

func (s Standing) leaveMachineAPI(target machinev1.MachineAuthority) Step {
	switch {
	case target == authority.MachineAPI:
		// The twin has not been unpaused, so there is nothing to undo.
		return FinishAtMachineAPI
	case !s.LetGo:
		return AwaitMachineAPI
	case !s.Ready:
		return AwaitReady
	}
	return Commit
}

func (s Standing) leaveClusterAPI(target machinev1.MachineAuthority, held bool) Step {
	switch {
	case s.Twin == TwinUnknown:
		return AwaitReady
	case target == authority.ClusterAPI && !s.LetGo:
		return AwaitMachineAPI
	case target == authority.ClusterAPI && held && s.Requested == authority.ClusterAPI && !s.Deleted:
		return UnpauseTwin
	case target == authority.ClusterAPI:
		// If the twin is still held, it is unpaused once this is stored.
		return FinishAtClusterAPI
	case s.Twin == TwinFree || s.Twin == TwinPartlyHeld:
		return PauseTwin
		//plant:await-pause
	case s.Twin == TwinHeld:
		return AwaitTwin
	case !s.Ready:
		return AwaitReady
	}
	return FinishAtMachineAPI
}
