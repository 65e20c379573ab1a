package rules

import "github.com/muster/muster/internal/cloud"

// This file shows a parsed Machine to the checks that decide nothing: audit and preflight.

// StatusID returns the instance's ID in providerStatus, or "".
func (s Parsed) StatusID() string { return s.status.ID }

// Launchable returns the Machine as its provider sees it. ok is false if its spec could never be launched.
func (s Parsed) Launchable() (m cloud.Machine, ok bool) {
	return s.view, s.unmanageable == nil && s.invalid == nil
}

// Unmanageable returns why Muster cannot manage the Machine at all, as its Ready condition would. The reason is "" if
// Muster can.
func (s Parsed) Unmanageable() (reason, message string) {
	if s.unmanageable == nil {
		return "", ""
	}
	return s.unmanageable.reason, s.unmanageable.message
}
