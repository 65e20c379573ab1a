package rules

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/machine/launchrecord"
)

// Astray says what the record knows of an instance and the spec no longer does, or
// returns "". Another controller would have only the spec to go by.
func (s Subject) Astray() string {
	if s.Intent.Stage != launchrecord.Born || s.invalid != nil {
		return ""
	}
	if held := s.Intent.Account; held != s.asked {
		return fmt.Sprintf(
			"its instance may be in another account or region than its spec names, for it was last seen in %s through Secret %s",
			held.Scope,
			held.Credentials,
		)
	}
	for _, joined := range s.Intent.Memberships {
		if !slices.Contains(s.spec.Memberships, joined) {
			return fmt.Sprintf(
				"its instance joined %s, which its spec no longer names, and which only Muster would take it out of",
				joined,
			)
		}
	}
	return ""
}
