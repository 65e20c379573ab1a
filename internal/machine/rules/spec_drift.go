package rules

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/machine/launchrecord"
)

// SpecDrift explains how the instance's account or load balancers differ from the spec, or returns "". Muster knows
// the difference from the launch record, but another controller would have only the spec to go by.
func (s Parsed) SpecDrift() string {
	if s.Record.Stage != launchrecord.Born || s.invalid != nil {
		return ""
	}
	if account := s.Record.Account; account != s.specAccount {
		return fmt.Sprintf("its instance may be in another account or region than its spec names, "+
			"for it was last seen in %s through Secret %s", account.Scope, account.Credentials)
	}
	for _, joined := range s.Record.Memberships {
		if !slices.Contains(s.spec.Memberships, joined) {
			return fmt.Sprintf("its instance joined %s, which its spec no longer names, "+
				"and which only Muster would take it out of", joined)
		}
	}
	return ""
}
