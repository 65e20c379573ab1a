// Package sdkutil holds what every provider needs around its SDK, and the core does not.
package sdkutil

import "github.com/muster/muster/internal/cloud"

// WaitFor returns a Blocked error for a field that names something which may yet appear.
func WaitFor(field, format string, args ...any) *cloud.Error {
	e := cloud.InvalidField(field, format, args...)
	e.Class = cloud.Blocked
	return e
}

// Optional returns nil for the zero value, which leaves a field out of a request.
func Optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
