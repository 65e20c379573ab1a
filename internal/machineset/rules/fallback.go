package rules

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/run/sched"
)

// fallBack gives another option to each Machine that has no instance and cannot launch its own.
//
// A Machine never has two launches under way as a result. The edit conflicts with the write that
// opens a launch, and a Machine whose launch is already open is not movable.
func fallBack(p *policyPass) {
	kind := p.template.Kind()
	var moves int
	// Until a Machine moves, all Machines with the same moveKey get the same answer.
	stays := map[moveKey]bool{}
	for _, m := range p.staying {
		if !p.mayMove(m) || m.givingUp() || !m.hasAuthority() ||
			p.Providers.KindOf(template.ProviderSpec(m.Machine.Spec)) != kind {
			continue
		}
		key := moveKeyOf(m)
		if stays[key] {
			continue
		}
		next, requeue := p.nextMove(m)
		p.requeueIn(requeue)
		if next == nil {
			stays[key] = true
			continue
		}
		clear(stays)
		if p.shortage(next.offering) == nil {
			m.trouble = ""
		}
		p.move(m, next.option)
		m.setEvent("FallingBack", fmt.Sprintf("Machine %s tries %s: %s", m.Machine.Name, next.offering, next.why))
		moves++
		if moves == maxBurst {
			return
		}
	}
}

// recheckInterval is how soon a set looks again at a Machine whose launch record is unchecked. No event says that a
// check has found nothing.
const recheckInterval = 2 * time.Second

// mayMove reports whether a Machine's spec may change now, and asks for another pass if that is about to be known.
func (p *policyPass) mayMove(m *member) bool {
	if m.movable && slices.Contains(p.UncheckedRecords, m.Machine.Name) {
		p.requeueIn(recheckInterval)
		return false
	}
	return m.movable
}

// A moveKey is all that nextMove reads from a member.
type moveKey struct {
	variant                                   template.Variant
	offering                                  offering
	zone                                      string
	awaitsRollout, refused, refusedByOffering bool
}

func moveKeyOf(m *member) moveKey {
	return moveKey{m.assigned.Variant, m.offering, m.zone, m.awaitsRollout(), m.refusal != nil, m.refusedByOffering()}
}

// A move is the option that a Machine tries next, and the reason for its event.
type move struct {
	option
	why string
}

// nextMove returns where a Machine without an instance goes, or nil if it stays. requeue is how
// soon the answer changes with time alone, or zero.
func (p *policyPass) nextMove(m *member) (next *move, requeue time.Duration) {
	allowed := p.allows(m)
	otherError := m.refusal != nil && !m.refusedByOffering()
	shortage := p.shortage(m.offering)
	if allowed && !otherError && shortage == nil {
		return nil, 0
	}
	options := p.options(m)
	best, hasCapacity := p.bestOption(options)
	switch {
	case !allowed:
		return &move{best, "the policy no longer allows " + m.offering.String()}, 0
	case otherError:
		// Only a shortage causes a fallback. But a Machine whose fallback fails may return to the
		// template's own offering.
		if hasCapacity && m.assigned.IsFallback() && !best.variant.IsFallback() {
			return &move{best, "its fallback was refused: " + m.refusal.Message}, 0
		}
	case hasCapacity:
		if ends, onTrial := p.trialLaunch(best.offering); onTrial {
			return nil, ends.Sub(p.Now)
		}
		if shortage.Reason != "" {
			return &move{best, m.offering.String() + " was refused: " + shortage.Message}, 0
		}
		return &move{best, "the cloud has no capacity for " + m.offering.String()}, 0
	case m.refusal != nil:
		return p.nextRetry(m, options)
	}
	return nil, 0
}

// nextRetry is nextMove for when every option has a shortage. The Machine retries its own offering
// by itself. Of the other offerings, the one that was refused longest ago comes next, or else slow
// refusals would keep the Machine among the first few options.
func (p *policyPass) nextRetry(m *member, options iter.Seq[option]) (next *move, requeue time.Duration) {
	var oldest *v1alpha1.Shortage
	for o := range options {
		shortage := p.shortage(o.offering)
		older := oldest == nil || shortage.LastSeen.Before(&oldest.LastSeen)
		if o.offering == m.offering || p.invalid(o.offering) || !older {
			continue
		}
		if at := p.retryTime(shortage); !p.reached(at) {
			requeue = sched.Sooner(requeue, at.Sub(p.Now))
			continue
		}
		oldest = shortage
		next = &move{o, "nothing has capacity, so it goes round again"}
	}
	return next, requeue
}
