package cloud

import (
	"errors"
	"slices"
	"strings"
)

// A Search says which instances List is to return, and what the core knows of them already.
type Search struct {
	// ClusterID selects the instances that carry this cluster's tag.
	ClusterID string
	// Places has each Spec.Place in which the cluster has Machines, or would launch them, in order. A
	// cloud whose list would otherwise page through other people's instances lists only these places,
	// and the one that the credentials imply.
	Places []string
	// Alive has the IDs of the instances whose kubelets renew their Leases on time. A cloud whose list
	// leaves out the power state need not ask for theirs.
	Alive map[string]bool
	// AtRest is true if no Machine is waiting for news of an instance outside Alive. The provider may then
	// report the last power state that it read for such an instance.
	AtRest bool
	// IgnorePower is true if the caller asks only which instances exist and which have ended. A cloud whose list
	// leaves out the power state then makes no read for it.
	IgnorePower bool
}

// AddPlaces adds to a Search's Places, and keeps them in order and distinct. It skips "", the place that
// the credentials imply.
func AddPlaces(places []string, more ...string) []string {
	for _, place := range more {
		if n, found := slices.BinarySearch(places, place); !found && place != "" {
			places = slices.Insert(places, n, place)
		}
	}
	return places
}

// A Partial is the error of a read that was answered for some zones and not for others. The instances
// that come with it are as true as those of a complete answer. A caller that does not look for a
// Partial sees an ordinary failure, and concludes nothing.
type Partial struct {
	// Cause says what could not be read, and why.
	Cause *Error
	// Places, unless empty, are the only ones of a Search's places whose instances List may have left out.
	Places []string
	// Unanswered has the Refs for which Lookup has no answer, exactly as they were passed to it. List
	// leaves it empty.
	Unanswered []Ref
}

// MayLack reports whether List may have left out an instance of that place.
func (p *Partial) MayLack(place string) bool {
	return len(p.Places) == 0 ||
		slices.ContainsFunc(p.Places, func(s string) bool { return strings.EqualFold(s, place) })
}

func (p *Partial) Error() string { return p.Cause.Message }

func (p *Partial) Unwrap() error { return p.Cause }

// AsPartial returns the *Partial that err is, or nil.
func AsPartial(err error) *Partial {
	partial, _ := errors.AsType[*Partial](err)
	return partial
}
