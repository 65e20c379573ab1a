// Package sdkutil has the helpers that providers need and the controllers do not: an HTTP client
// (http.go), rate limits (pace.go), a cache (cache.go), and the means to edit and compare
// providerSpecs (vary.go). Whatever the controllers also use is in package cloud.
package sdkutil

import (
	"fmt"

	"github.com/muster/muster/internal/cloud"
)

// BlockedField returns a Blocked error for a path below providerSpec.value. Use it in place of
// cloud.InvalidField when the field names something that may yet appear.
func BlockedField(path, format string, args ...any) *cloud.Error {
	return cloud.Errorf(cloud.Blocked, "%s.%s: %s", cloud.SpecPath, path, fmt.Sprintf(format, args...))
}

// Optional returns nil for the zero value, which leaves a field out of a request.
func Optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
