package validity

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machineset/template"
)

const (
	askTimeout = time.Minute
	// maxUnused is how long an answer that no set asks for stays in memory. It is well above setPace.rest.
	maxUnused = time.Hour
)

// answers keeps what the clouds have said of each template, so that sets with equal templates share the calls.
type answers struct {
	mu     sync.Mutex
	latest map[question]*answer
}

// A question has all that a cloud's answer depends on. So new credentials bring a new check at once.
type question struct {
	account              cloud.AccountKey
	credentials, machine string
}

type answer struct {
	// used is guarded by answers.mu.
	used time.Time

	// mu makes sets that ask at the same time share one run.
	mu     sync.Mutex
	checks []cloud.Check
	delay  time.Duration
	due    time.Time
}

// get returns the cloud's checks of a template, and asks the cloud only if cloudPace says so.
func (all *answers) get(ctx context.Context, t Template, c inventory.Connection, now func() time.Time) []cloud.Check {
	anonymous := t.Machine
	anonymous.Name, anonymous.Set, anonymous.Owner = "", "", ""
	a := all.entry(question{t.Account, c.Credentials, template.Fingerprint(anonymous)}, now())
	a.mu.Lock()
	defer a.mu.Unlock()
	if now().Before(a.due) {
		return a.checks
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	a.checks = withEarlierFaults(cloud.CheckTemplate(ctx, c.Account, t.Machine), a.checks)
	a.delay = cloudPace.after(a.checks, a.delay)
	a.due = now().Add(a.delay)
	return a.checks
}

func (all *answers) entry(q question, now time.Time) *answer {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.latest == nil {
		all.latest = map[question]*answer{}
	}
	if all.latest[q] == nil {
		maps.DeleteFunc(all.latest, func(_ question, a *answer) bool { return now.Sub(a.used) > maxUnused })
		all.latest[q] = &answer{}
	}
	all.latest[q].used = now
	return all.latest[q]
}
