package conditions

import machinev1 "github.com/openshift/api/machine/v1beta1"

// UpToDate says whether a Machine of a set that rolls is to be replaced, and what holds that.
const UpToDate machinev1.ConditionType = "UpToDate"

// The reasons of UpToDate. For a Machine that is due, the reason is instead the cause, as a budget's reasons name it.
const (
	MatchesTemplate = "MatchesTemplate"
	// OlderImage is True too.
	OlderImage = "OlderImage"
	// NoRollout is False, for a Machine that differs from its template under a policy without a rollout.
	NoRollout = "NoRollout"
)
