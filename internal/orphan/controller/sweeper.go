// Package controller reports orphans: instances that carry a cluster's tag and belong to no Machine. It
// only lists instances, and never deletes one. Package orphan/rules decides what is an orphan.
//
// Start with sweeper.go. The search runs on a timer, so this controller has no watches.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/orphan/rules"
	"github.com/muster/muster/internal/run/sched"
)

// API is all that the sweeper asks of Kubernetes. Of the lists, only FreshMachines
// reads the API server.
type API interface {
	Machines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	FreshMachines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error)
	Platform(ctx context.Context) (cloud.Platform, error)
	Event(object runtime.Object, eventType, reason, message string)
}

// Config says how often to search, and how soon to report.
type Config struct {
	// Interval is the time between rounds.
	Interval time.Duration
	// Grace is how long an instance must belong to no Machine before it is reported.
	Grace time.Duration
}

// DefaultConfig is what muster run uses unless told otherwise.
var DefaultConfig = Config{Interval: 5 * time.Minute, Grace: 10 * time.Minute}

const (
	readTimeout = time.Minute
	// repeatInterval is shorter than the hour for which Kubernetes keeps an event.
	repeatInterval = 45 * time.Minute
)

// A Sweeper searches for orphans in rounds, one round at a time.
type Sweeper struct {
	Config
	API         API
	Providers   cloud.Providers
	Inventories *inventory.Set
	Scheduler   sched.Scheduler
	// Namespace is the namespace whose Machines count, or "" for all.
	Namespace string
	// Found, if set, is given the orphans after each round, and they are not announced.
	Found func([]rules.Candidate)

	scopes []*trackedScope
	// reported is when each orphan was last announced, by ID.
	reported map[string]time.Time
	counts   atomic.Pointer[map[accountID]int]
}

// A trackedScope is one cluster's instances in one account, with those that may be orphans.
type trackedScope struct {
	rules.Scope
	candidates rules.Candidates
	// inUse is true while a Machine or set refers to the scope. A scope that is no longer in use is searched
	// until it has no candidates, because its last Machine may have been removed by force.
	inUse bool
}

// Start makes a round after each interval, for as long as the scheduler runs.
func (s *Sweeper) Start() {
	s.Scheduler.After(s.Interval, func(ctx context.Context) {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "The search for orphaned instances is incomplete")
		}
		s.Start()
	})
}

// sweep makes one round. A scope that cannot be read keeps the candidates of its last read.
func (s *Sweeper) sweep(ctx context.Context) error {
	if err := s.findScopes(ctx); err != nil {
		return err
	}
	// The cloud is read before the Machines. A Machine is stored before its launch, so the list of
	// Machines then includes the owner of every instance that the cloud has shown.
	listed, cloudErr := s.listScopes(ctx)
	if len(listed) > 0 {
		owners, err := s.owners(ctx, listed)
		if err != nil {
			return errors.Join(cloudErr, fmt.Errorf("list Machines: %w", err))
		}
		now := s.Scheduler.Now()
		for scope, instances := range listed {
			scope.candidates = scope.candidates.After(owners.Unreferenced(scope.Cluster, instances), now)
		}
	}
	s.scopes = slices.DeleteFunc(s.scopes, func(scope *trackedScope) bool {
		_, read := listed[scope]
		return !scope.inUse && read && len(scope.candidates) == 0
	})
	s.report(ctx)
	return cloudErr
}

// owners returns the references of all Machines. It asks the API server only if the cache leaves an instance
// unexplained, because a second copy of a large fleet would be the process's peak of memory.
func (s *Sweeper) owners(ctx context.Context, listed map[*trackedScope][]cloud.Instance) (rules.References, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	machines, err := s.API.Machines(ctx, s.Namespace, labels.Everything())
	if err != nil {
		return rules.References{}, err
	}
	cached := rules.ReferencesOf(machines, s.Providers)
	for scope, instances := range listed {
		if len(cached.Unreferenced(scope.Cluster, instances)) > 0 {
			machines, err = s.API.FreshMachines(ctx, s.Namespace, labels.Everything())
			return rules.ReferencesOf(machines, s.Providers), err
		}
	}
	return cached, nil
}

func (s *Sweeper) findScopes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	machines, machinesErr := s.API.Machines(ctx, s.Namespace, labels.Everything())
	sets, setsErr := s.API.MachineSets(ctx, s.Namespace)
	platform, platformErr := s.API.Platform(ctx)
	if err := errors.Join(machinesErr, setsErr, platformErr); err != nil {
		return err
	}
	for _, scope := range s.scopes {
		scope.inUse = false
	}
	for _, found := range rules.Scopes(machines, sets, s.Providers, platform) {
		n := slices.IndexFunc(s.scopes, func(scope *trackedScope) bool { return scope.Key == found.Key })
		if n < 0 {
			n = len(s.scopes)
			s.scopes = append(s.scopes, &trackedScope{})
		}
		// A place stays in the search, because its last Machine may have been removed by force.
		found.Places = cloud.AddPlaces(found.Places, s.scopes[n].Places...)
		s.scopes[n].Scope = found
		s.scopes[n].inUse = true
	}
	return nil
}

// listScopes returns the instances of each scope that could be read. A scope that fails and is not in use
// is dropped, unless it has candidates and its credentials are still accepted.
func (s *Sweeper) listScopes(ctx context.Context) (map[*trackedScope][]cloud.Instance, error) {
	listed := map[*trackedScope][]cloud.Instance{}
	var errs []error
	s.scopes = slices.DeleteFunc(s.scopes, func(scope *trackedScope) bool {
		instances, err := s.list(ctx, scope.Scope)
		if err == nil {
			listed[scope] = instances
			return false
		}
		if partial := cloud.AsPartial(err); partial != nil && len(partial.Places) > 0 {
			// The other places are searched all the same. One that is still in use comes back in the next round.
			listed[scope] = instances
			scope.Places = slices.DeleteFunc(scope.Places, partial.MayLack)
		}
		account := accountIDOf(scope.Key)
		errs = append(errs, fmt.Errorf("list the instances of cluster %s on %s: %w", scope.Cluster, account, err))
		pointless := len(scope.candidates) == 0 || cloud.Classify(err).Class == cloud.Unauthorised
		return !scope.inUse && pointless
	})
	return listed, errors.Join(errs...)
}

func (s *Sweeper) list(ctx context.Context, scope rules.Scope) ([]cloud.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.Inventories.List(ctx, scope.Key, scope.Places)
}

// report counts an orphan once, however many credentials show it.
func (s *Sweeper) report(ctx context.Context) {
	now := s.Scheduler.Now()
	counts, reported := map[accountID]int{}, map[string]time.Time{}
	var all []rules.Candidate
	for _, scope := range s.scopes {
		orphans := slices.DeleteFunc(scope.candidates.Orphans(s.Grace), func(o rules.Candidate) bool {
			return !reported[o.ID].IsZero()
		})
		counts[accountIDOf(scope.Key)] += len(orphans)
		all = append(all, orphans...)
		for _, o := range orphans {
			reported[o.ID] = s.reported[o.ID]
			if now.Sub(reported[o.ID]) >= repeatInterval {
				reported[o.ID] = now
				if s.Found == nil {
					s.announce(ctx, scope, o)
				}
			}
		}
	}
	s.reported = reported
	s.counts.Store(&counts)
	if s.Found != nil {
		s.Found(all)
	}
}

func (s *Sweeper) announce(ctx context.Context, scope *trackedScope, o rules.Candidate) {
	place := ""
	if s.Namespace != "" {
		place = " in namespace " + s.Namespace
	}
	const format = "Instance %s (%q) carries the tag of cluster %s, and has belonged to no Machine%s since %s " +
		"or earlier; Muster will not delete it"
	since := o.Since.UTC().Format(time.RFC3339)
	message := fmt.Sprintf(format, cmp.Or(o.ProviderID, o.ID), o.Name, scope.Cluster, place, since)
	logr.FromContextOrDiscard(ctx).Info(message, "reason", "OrphanedInstance")
	s.API.Event(scope.NamedBy, corev1.EventTypeWarning, "OrphanedInstance", message)
}
