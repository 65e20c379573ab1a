// Package window says when a budget's windows are open. It does no I/O.
package window

import (
	"fmt"
	"time"
	_ "time/tzdata" // The image has no time zones of its own.

	"github.com/robfig/cron/v3"

	"github.com/muster/muster/api/v1alpha1"
)

// Windows are a budget's windows, parsed.
type Windows []window

type window struct {
	schedule cron.Schedule
	duration time.Duration
	zone     *time.Location
}

// Parse returns an error that names the first field that is wrong.
func Parse(specs []v1alpha1.Window) (Windows, error) {
	var windows Windows
	for n, spec := range specs {
		schedule, err := cron.ParseStandard(spec.Schedule)
		if err != nil {
			return nil, fmt.Errorf("spec.windows[%d].schedule: %w", n, err)
		}
		zone, err := time.LoadLocation(spec.TimeZone)
		if err != nil {
			return nil, fmt.Errorf("spec.windows[%d].timeZone: %w", n, err)
		}
		windows = append(windows, window{schedule, spec.Duration.Value(), zone})
	}
	return windows, nil
}

// State is what windows allow at one time.
type State struct {
	// Open is true if a window is open, or if there are no windows.
	Open bool
	// Closes is when the open windows close. It is zero if none is open.
	Closes time.Time
	// Next is when a window next opens. It is zero only if there are no windows.
	Next time.Time
}

// At returns the state at a time.
func (ws Windows) At(now time.Time) State {
	state := State{Open: len(ws) == 0}
	for _, w := range ws {
		if opened := w.schedule.Next(now.Add(-w.duration).In(w.zone)); !opened.After(now) {
			state.Open = true
			if closes := opened.Add(w.duration); closes.After(state.Closes) {
				state.Closes = closes
			}
		}
		if next := w.schedule.Next(now.In(w.zone)); state.Next.IsZero() || next.Before(state.Next) {
			state.Next = next
		}
	}
	return state
}
