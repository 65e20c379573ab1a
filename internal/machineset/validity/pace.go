package validity

import (
	"time"

	"github.com/muster/muster/internal/cloud"
)

// A pace says when checks are repeated.
type pace struct {
	// While the answer may change soon, the delay doubles from firstRetry to lastRetry. Otherwise it is rest.
	firstRetry, lastRetry, rest time.Duration
}

var (
	// setPace is for a set's spec and Secrets, which cost no call to a cloud.
	setPace = pace{2 * time.Second, time.Minute, 10 * time.Minute}
	// cloudPace keeps an idle fleet within its budget of calls. A run costs about four, so a sound template costs 16
	// a day, and one that stays broken about 100.
	cloudPace = pace{5 * time.Second, time.Hour, 6 * time.Hour}
)

// after returns the delay that follows a run, given the delay that came before it.
func (p pace) after(checks []cloud.Check, previous time.Duration) time.Duration {
	switch {
	case !mayChangeSoon(checks):
		return p.rest
	case previous == 0 || previous == p.rest:
		return p.firstRetry
	}
	return min(2*previous, p.lastRetry)
}

// A start of Muster, or an edit to every set, brings many first checks. After startBurst of them, one begins each
// second.
const startBurst = 5
