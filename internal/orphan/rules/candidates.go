package rules

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
)

// minRounds keeps two reads with a long outage between them from being enough to report an orphan.
const minRounds = 3

// A Candidate is an instance that may be an orphan: no Machine has referred to it in any round since
// the time Since. A round is a complete read of the cloud, followed by a read of the Machines.
type Candidate struct {
	cloud.Instance
	Since time.Time

	latest time.Time
	rounds int
}

// Candidates are the possible orphans of one account and cluster.
type Candidates []Candidate

// After returns the possible orphans after a round in which no Machine referred to these instances.
func (s Candidates) After(unreferenced []cloud.Instance, now time.Time) Candidates {
	earlier := make(map[string]Candidate, len(s))
	for _, candidate := range s {
		earlier[candidate.ID] = candidate
	}
	var next Candidates
	for _, i := range unreferenced {
		candidate, known := earlier[i.ID]
		if !known {
			candidate.Since = now
		}
		candidate.Instance = i
		candidate.latest = now
		candidate.rounds++
		next = append(next, candidate)
	}
	return next
}

// Orphans returns the instances that several rounds have found, with the first and the last
// round at least grace apart. Time that passes without a round counts for nothing.
func (s Candidates) Orphans(grace time.Duration) Candidates {
	return slices.DeleteFunc(slices.Clone(s), func(candidate Candidate) bool {
		return candidate.rounds < minRounds || candidate.latest.Sub(candidate.Since) < grace
	})
}
