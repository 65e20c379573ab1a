// Package window says when a budget's windows are open. It does no I/O.
//
// A window opens when the clocks of its time zone first reach a time in its schedule. So a time that daylight saving
// skips opens the window as the clocks jump, and a time that it repeats opens the window once. A duration is elapsed
// time, whatever the clocks do.
package window

import (
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/muster/muster/internal/run/sched"
)

// Windows that are always open have no end. So At follows overlapping or adjoining openings only
// this many times, and only this far ahead.
const (
	maxOverlaps = 200
	lookAhead   = 35 * 24 * time.Hour
)

// Windows are a budget's windows, parsed.
type Windows []window

type window struct {
	// schedule is given only clock readings, which have no daylight saving. See clock.go.
	schedule *cron.SpecSchedule
	duration time.Duration
	zone     *time.Location
}

// State is what windows allow at one time. Its times are in UTC.
type State struct {
	// Open is true if a window is open, or if there are no windows.
	Open bool
	// Closes is when no window is open any more. It is zero if none is open now, and also if no end is in sight,
	// as for windows that are always open.
	Closes time.Time
	// Next is when a window next opens, after Closes if that is set. It is zero only if there are no windows.
	Next time.Time
}

// At returns the state at a time.
func (ws Windows) At(now time.Time) State {
	if len(ws) == 0 {
		return State{Open: true}
	}
	// openings has each window's first opening that openUntil does not account for.
	openings := make([]time.Time, len(ws))
	for n, w := range ws {
		openings[n] = w.openingAfter(now.Add(-w.duration))
	}
	openUntil := now
	for range maxOverlaps {
		first := slices.MinFunc(openings, time.Time.Compare)
		if first.After(openUntil) {
			if openUntil.Equal(now) {
				return State{Next: first}
			}
			return State{Open: true, Closes: openUntil, Next: first}
		}
		if first.Sub(now) > lookAhead {
			break
		}
		n := slices.IndexFunc(openings, first.Equal)
		last, following := ws[n].lastOpening(first, openUntil)
		openUntil, openings[n] = sched.Later(openUntil, last.Add(ws[n].duration)), following
	}
	for n, w := range ws {
		openings[n] = w.openingAfter(now)
	}
	return State{Open: true, Next: slices.MinFunc(openings, time.Time.Compare)}
}

// lastOpening returns the last opening that is not after limit, given any such opening, and the one that follows.
// It bisects, because a long window may open every minute.
func (w window) lastOpening(known, limit time.Time) (last, following time.Time) {
	last = known
	for upper := limit; ; {
		if following = w.openingAfter(last); following.After(limit) {
			return last, following
		}
		middle := following.Add(upper.Sub(following) / 2)
		if later := w.openingAfter(middle); later.After(limit) {
			last, upper = following, middle
		} else {
			last = later
		}
	}
}

func (w window) openingAfter(t time.Time) time.Time {
	reached := highestReading(t, w.zone)
	next := w.schedule.Next(reached)
	if next.IsZero() {
		// The library looks five years ahead, and 29 February can be eight years away.
		next = w.schedule.Next(reached.AddDate(4, 0, 0))
	}
	return firstReached(next, w.zone)
}
