package rules

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"time"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A Due says why planned work is to replace a Machine. It is zero for a Machine that may stay.
type Due struct {
	Cause disruptionrules.Cause
	// Why is worded for a message about the Machine.
	Why string
}

// dueRules each find one cause. The first counts, and it decides which budgets apply, so the causes that
// somebody asked for by name come first.
var dueRules = []func(*policyPass, *member) Due{
	markedForReplacement,
	inEvacuatedZone,
	differsFromTemplate,
	tooOld,
	fellBackLongAgo,
}

func (p *policyPass) dueOf(m *member) Due {
	for _, rule := range dueRules {
		if due := rule(p, m); due.Cause != "" {
			return due
		}
	}
	return Due{}
}

func markedForReplacement(_ *policyPass, m *member) Due {
	reason, marked := m.Machine.Annotations[mapi.ReplaceAnnotation]
	if !marked {
		return Due{}
	}
	return Due{disruptionrules.Replace, fmt.Sprintf("it is marked for replacement (%.200s)",
		cmp.Or(reason, "no reason was given"))}
}

func differsFromTemplate(p *policyPass, m *member) Due {
	if p.spec.Rollout == nil || m.difference == "" {
		return Due{}
	}
	return Due{disruptionrules.Rollout, m.difference}
}

func tooOld(p *policyPass, m *member) Due {
	maxAge := p.rollout().MaxAge
	if maxAge == "" {
		return Due{}
	}
	expiry := m.expiry(maxAge.Value())
	if !p.reached(expiry) {
		p.requeueAt(expiry)
		return Due{}
	}
	return Due{disruptionrules.MaxAge, fmt.Sprintf("it expired at %s, under a maxAge of %s",
		conditions.Time(expiry), maxAge)}
}

// expiry returns a time in the last fifth of the Machine's maxAge. The time follows from the Machine's name, so
// Machines that were created together expire apart, and every pass agrees.
func (m Member) expiry(maxAge time.Duration) time.Time {
	const steps = 1 << 16
	early := maxAge / 5 / steps * time.Duration(crc32.ChecksumIEEE([]byte(m.Machine.Name))%steps)
	// A restore renews a Machine's creation time, but not its Node's.
	born := m.Machine.CreationTimestamp.Time
	if joined := m.joinTime(); joined.Before(born) {
		born = joined
	}
	return born.Add(maxAge - early).Truncate(time.Second)
}

// dropShortMaxAge ignores an age at which a Machine could expire before it has joined, so that the set would
// replace Machines without end.
func (p *policyPass) dropShortMaxAge() []string {
	least := 2 * p.progressDeadline()
	if age := p.rollout().MaxAge; age == "" || age.Value() >= least {
		return nil
	}
	p.spec.Rollout.MaxAge = ""
	return []string{fmt.Sprintf("spec.rollout.maxAge: must be at least %s, twice progressDeadlineSeconds", least)}
}
