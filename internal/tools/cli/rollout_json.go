package cli

import (
	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/tools/report"
)

// rolloutReportVersion changes only if a field goes, or changes its meaning.
const rolloutReportVersion = 1

// A rolloutReport is what rollout status prints for scripts.
type rolloutReport struct {
	Version int          `json:"version"`
	Sets    []setRollout `json:"sets"`
	Skipped []skippedSet `json:"skipped"`
}

type skippedSet struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// A rolloutState sums up one set's rollout.
type rolloutState string

const (
	rolloutUnknown     rolloutState = "Unknown"
	rolloutProgressing rolloutState = "Progressing"
	rolloutHeld        rolloutState = "Held"
	rolloutPaused      rolloutState = "Paused"
	rolloutCanaryReady rolloutState = "CanaryReady"
	rolloutStalled     rolloutState = "Stalled"
	rolloutComplete    rolloutState = "Complete"
)

type setRollout struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	State     rolloutState `json:"state"`
	Message   string       `json:"message"`
	HeldBy    string       `json:"heldBy,omitempty"`
	// Machines is nil while the state is unknown.
	Machines *rolloutCounts `json:"machines,omitempty"`
	Canary   string         `json:"canary,omitempty"`
}

type rolloutCounts struct {
	Desired          int32 `json:"desired"`
	Updated          int32 `json:"updated"`
	UpdatedAvailable int32 `json:"updatedAvailable"`
	Outdated         int32 `json:"outdated"`
	Deleting         int32 `json:"deleting"`
}

func (f *rolloutFollower) report() rolloutReport {
	r := rolloutReport{Version: rolloutReportVersion, Sets: []setRollout{}, Skipped: []skippedSet{}}
	r.Skipped = append(r.Skipped, f.skipped...)
	for _, w := range f.watches {
		r.Sets = append(r.Sets, w.report())
	}
	return r
}

func (w *rolloutWatch) report() setRollout {
	r := setRollout{Namespace: w.set.Namespace, Name: w.set.Name, State: w.state(), Message: unobserved}
	if r.State == rolloutUnknown {
		if w.failure != nil {
			r.Message = w.failure.Error()
		}
		return r
	}
	s := w.policy.Status
	r.Message, r.HeldBy, r.Canary = w.summary().Detail, s.HeldBy, s.Canary
	r.Machines = &rolloutCounts{s.Desired, s.Updated, s.UpdatedAvailable, s.Outdated, s.Deleting}
	return r
}

// state returns the state that the last refresh found.
func (w *rolloutWatch) state() rolloutState {
	switch {
	case w.progress == nil:
		return rolloutUnknown
	case w.progress.Done:
		return rolloutComplete
	case w.stallError() != nil:
		return rolloutStalled
	case canaryIsReady(w.policy):
		return rolloutCanaryReady
	case report.Rollout(w.policy).Reason == v1alpha1.ReasonRolloutPaused:
		return rolloutPaused
	case report.Rollout(w.policy).Reason == v1alpha1.ReasonRolloutHeld:
		return rolloutHeld
	}
	return rolloutProgressing
}
