// Package sdkutil holds what every provider needs around its SDK, and the core does not.
package sdkutil

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster/muster/internal/cloud"
)

// OpenShiftTokenDir is where OpenShift projects a token that is meant for the cloud.
const OpenShiftTokenDir = "/var/run/secrets/openshift/serviceaccount"

// InTokenDir reports whether a Secret may name the file: only by its plain path,
// and only directly in one of dirs.
func InTokenDir(file string, dirs []string) bool {
	return filepath.IsAbs(file) && file == filepath.Clean(file) &&
		slices.ContainsFunc(dirs, func(dir string) bool { return filepath.Clean(dir) == filepath.Dir(file) })
}

// HTTPClient returns a client that also trusts the platform's certificates, and
// those in the file that the variable names.
func HTTPClient(platform cloud.Platform, getenv cloud.Getenv, variable string) (*http.Client, error) {
	var bundle []byte
	if file := getenv(variable); file != "" {
		var err error
		if bundle, err = os.ReadFile(file); err != nil {
			return nil, cloud.Errorf(cloud.Unauthorised, "%s: %v", variable, err)
		}
	}
	client, err := cloud.NewHTTPClient(platform.CABundle, bundle)
	if err == nil && getenv(LoopbackOnlyVariable) == "true" {
		confine(client.Transport.(*http.Transport))
	}
	return client, err
}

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
