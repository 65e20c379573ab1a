package rules

import (
	"slices"

	"github.com/muster/muster/api/v1alpha1"
)

// A Cause is why Muster wants a Machine deleted.
type Cause string

// The causes of planned work, which replaces a Machine that may be in perfect health.
const (
	Rollout Cause = "Rollout"
	// Replace is for a Machine that muster replace has marked.
	Replace    Cause = "Replace"
	MaxAge     Cause = "MaxAge"
	Evacuation Cause = "Evacuation"
	// Return is for a fallback whose set can have its preferred offering again.
	Return Cause = "Return"
	// Surge is for a Machine beyond the replicas that no scale-down accounts for, such as a surge that is not needed.
	Surge Cause = "Surge"
)

// The other causes.
const (
	HealthCheck Cause = "HealthCheck"
	// Failure is a policy's replaceFailed.
	Failure   Cause = "Failure"
	Rebalance Cause = "Rebalance"
	// Fallback is for a Machine that failed on an instance type or zone that its policy chose.
	Fallback Cause = "Fallback"
	// Zones is for a Machine that was launched before its policy could choose its zone.
	Zones Cause = "Zones"
	// FailedTrial is for a Machine that was created for a Return, and has not joined.
	FailedTrial Cause = "FailedTrial"
	// GivenUp is for a Machine whose launch was refused, and that was left to the cluster autoscaler.
	GivenUp Cause = "GivenUp"
)

// IsPlanned reports whether the cause is planned work, which can wait for a better time.
func (c Cause) IsPlanned() bool {
	return slices.Contains([]Cause{Rollout, Replace, MaxAge, Evacuation, Return, Surge}, c)
}

// YieldsToPods reports whether a protected pod holds the deletion, both at the gate and in the drain.
func (c Cause) YieldsToPods() bool { return c.IsPlanned() || c == Rebalance }

// isRepair reports whether the cause is a fault that was found in the Machine. Repairs have more
// rules, because the finding can be wrong and the Machine goes before its replacement exists.
func (c Cause) isRepair() bool { return c == HealthCheck || c == Failure }

// reason returns the name that a budget has for the cause.
func (c Cause) reason() v1alpha1.DisruptionReason {
	switch {
	case c.isRepair():
		return v1alpha1.ForRepair
	case c == Surge:
		return v1alpha1.ForRollout
	}
	return v1alpha1.DisruptionReason(c)
}
