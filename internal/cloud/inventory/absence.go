package inventory

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
)

// A standing is how far a read can be believed, judged by which known instances it showed.
type standing struct {
	// expected counts the instances that are known to exist; witnesses, those that it showed.
	expected, witnesses int
	// shared holds the credentials that have shown a witness, and so reach the same account.
	shared map[string]bool
	// missedLiving says that it missed an instance whose kubelet lives.
	missedLiving bool
}

func (inv *inventory) judge(seen *index) standing {
	s := standing{shared: map[string]bool{}}
	for _, w := range inv.watches {
		for _, want := range w.query.Wants {
			if !want.Expected {
				continue
			}
			if shown := seen.matching(want.Ref); len(shown) == 0 {
				s.expected++
				s.missedLiving = s.missedLiving || w.query.KubeletLives
			} else if slices.ContainsFunc(shown, firstHand) {
				s.expected++
				s.witnesses++
				for _, credentials := range w.query.SeenWith {
					s.shared[credentials] = true
				}
			}
		}
	}
	return s
}

// firstHand rules out the states that a provider can learn from an operation alone,
// while every read of instances comes back empty. They count neither way.
func firstHand(i *cloud.Instance) bool {
	return i.State != cloud.Starting && i.State != cloud.Broken && !i.Ended()
}

// familiar reports whether the read's credentials reach the account of a Machine. One that
// no credentials have shown yet is taken to share the account of any witness.
func (s standing) familiar(q Query, credentials string) bool {
	//plant:known-credentials
	return q.Confirmed || len(q.SeenWith) == 0 && s.witnesses > 0 ||
		slices.ContainsFunc(q.SeenWith, func(known string) bool { return known == credentials || s.shared[known] })
}

// A worth is how far one read's miss of one instance can be believed.
type worth struct{ blind, refuted, familiar bool }

func (s standing) worthOf(want Want, familiar bool) worth {
	others := s.expected
	if want.Expected {
		others--
	}
	return worth{blind: others > 0 && s.witnesses == 0, refuted: s.missedLiving && s.witnesses == 0, familiar: familiar}
}

// trail is what reads have made of one Want. A read updates only the trails that
// existed when it began.
type trail struct {
	absence Absence
	// missedAt is the start of the last read that missed it, and last is that read's worth.
	missedAt time.Time
	last     worth
	// direct is the state that the last read got by asking directly, if it did.
	direct string
}

func (t *trail) miss(at time.Time, maxGap time.Duration, w worth) {
	var gap time.Duration
	if t.absence.Missed {
		//plant:absence-gap
		gap = min(max(at.Sub(t.missedAt), 0), maxGap)
	}
	a := &t.absence
	a.Missed, a.Blind, a.Refuted = true, w.blind, w.refuted
	a.Total += gap
	// A gap is worth only as much as the reads at both of its ends.
	if !w.blind && !t.last.blind {
		a.Credible += gap
	}
	if w.familiar && t.last.familiar {
		a.Trusted += gap
	}
	t.missedAt, t.last, t.direct = at, w, ""
}

// settled reports whether further misses like the last would tell nobody anything.
func (t *trail) settled(horizon time.Duration) bool {
	a := t.absence
	return a.Total > horizon && (t.last.blind || a.Credible > horizon) && (!t.last.familiar || a.Trusted > horizon)
}
