package rules

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
)

// minRounds keeps a long outage between two reads from passing for a long watch.
const minRounds = 3

// A Suspect is an instance that was unclaimed in every round since some time. A
// round is a complete read of the cloud and then of the Machines.
type Suspect struct {
	cloud.Instance
	Since time.Time

	latest time.Time
	rounds int
}

// Suspects are those of one Site.
type Suspects []Suspect

// After returns the suspects after a round that found these instances unclaimed.
func (s Suspects) After(unclaimed []cloud.Instance, now time.Time) Suspects {
	earlier := make(map[string]Suspect, len(s))
	for _, suspect := range s {
		earlier[suspect.ID] = suspect
	}
	var next Suspects
	for _, i := range unclaimed {
		suspect, known := earlier[i.ID]
		if !known {
			suspect.Since = now
		}
		suspect.Instance, suspect.latest = i, now
		suspect.rounds++
		next = append(next, suspect)
	}
	return next
}

// Orphans returns those that several rounds have found, the first and the last at
// least grace apart. Time alone convicts nothing.
func (s Suspects) Orphans(grace time.Duration) Suspects {
	return slices.DeleteFunc(slices.Clone(s), func(suspect Suspect) bool {
		return suspect.rounds < minRounds || suspect.latest.Sub(suspect.Since) < grace
	})
}
