package cloud

import (
	"context"
	"slices"
)

// A Prober is a Provider whose assumptions about its cloud can be checked in a real account, by muster conformance.
type Prober interface {
	Varier

	// Probe is Connect for an identity that the Secret alone describes. It refuses a Secret that would need
	// anything of the environment's own identity.
	Probe(ctx context.Context, access Access) (Probe, error)
}

// A Probe is an Account in which assumptions are checked. The methods that it adds make no network call.
type Probe interface {
	Account

	// Isolate returns m.ProviderSpec for a short-lived instance in the given market. The instance carries no other
	// cluster's tag, joins no load balancer, uses no reservation or host, and leaves nothing when it is deleted.
	// m.ProviderSpec must be valid.
	Isolate(m Machine, spot bool) ([]byte, error)

	// Footprint says what a launch of m creates.
	Footprint(m Machine) Footprint

	// TokenWasUsed reports whether a launch's error is the cloud's own answer that the token's instance has ended.
	TokenWasUsed(err error) bool

	// Assumptions returns the assumptions that concern this cloud alone.
	Assumptions() []Assumption
}

// A Footprint is what one launch creates, in words for the user who has to agree to it.
type Footprint struct {
	// Location names the account, as far as the credentials do, and the place in it.
	Location string
	// Tags are the instance's tags, other than the token's.
	Tags          map[string]string
	SideResources []SideResource
}

// A SideResource is something that a launch creates besides the instance.
type SideResource struct {
	Label string
	// Removal is zero for a resource that cannot outlive its instance.
	Removal Command
}

// An Assumption is something that Muster relies on, and that only a real account can show to be true.
type Assumption struct {
	// Name is for scripts, so it never changes.
	Name      string
	Statement string
	// IfBroken says what follows for Muster if the statement is false.
	IfBroken string

	// An assumption has one of the next three fields. The two functions get an instance that the run launched, and
	// may change nothing but that instance and its side resources. An error means that the check could not be made.
	WhileRunning, AfterDeletion func(context.Context, Machine, Instance) (Verdict, error)
	// WhyNotChecked explains why no run can check the assumption.
	WhyNotChecked string
}

// Without returns an environment in which the named variables are unset.
func (g Getenv) Without(names ...string) Getenv {
	return func(name string) string {
		if slices.Contains(names, name) {
			return ""
		}
		return g(name)
	}
}
