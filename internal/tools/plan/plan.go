// Package plan says what manifests would do to a fleet, for "muster plan". It works out what kubectl apply would store,
// and runs the MachineSet controller's rules forward on a virtual clock: once with the manifests, and once without
// them, to tell what they cause from what is under way anyway. It writes nothing.
//
// Start with Run in this file. manifests.go and snapshot.go read its input, apply.go stands in for kubectl and the API
// server, forecast.go runs the rules, outcome.go sums a run up, and report.go has the result.
package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
)

// DefaultHorizon is the usual value of Options.Horizon.
const DefaultHorizon = 7 * 24 * time.Hour

// Options are the settings of a plan.
type Options struct {
	Providers cloud.Providers
	// Horizon is how far ahead Machines may become due, as by their age. Those that are due now are followed further.
	Horizon time.Duration
}

// Run returns the plan. If the cluster would refuse a manifest, the error is an *InvalidError.
func Run(s *Snapshot, manifests *Manifests, o Options) (Report, error) {
	applied, err := apply(s, manifests, o.Providers)
	if err != nil {
		return Report{}, err
	}
	pace := measurePace(s)
	report := Report{
		Time: s.Now.UTC().Truncate(time.Second), Objects: applied.objects, NotPlanned: manifests.others,
		Sets: []Set{}, Warnings: applied.warnings, Unread: append([]Unread{}, s.Unread...),
		Assumptions: pace.assumptions(s.Now.Add(o.Horizon)),
	}
	for _, name := range slices.Sorted(maps.Keys(s.Namespaces)) {
		live := s.Namespaces[name]
		sets := func(stored *Namespace) []Set { return runForecast(s, stored, pace, o).outcome(live) }
		without := sets(live)
		with := without
		if applied.changes(name) {
			report.Changed = true
			with = sets(applied.namespaces[name])
		}
		report.Sets = append(report.Sets, attribute(with, without, applied.objects)...)
	}
	report.sumUp()
	return report, nil
}
