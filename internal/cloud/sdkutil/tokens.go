package sdkutil

import (
	"path/filepath"
	"slices"
)

// OpenShiftTokenDir is where OpenShift projects a token that is meant for the cloud.
const OpenShiftTokenDir = "/var/run/secrets/openshift/serviceaccount"

// InTokenDir reports whether a Secret may name the file as its token. The path must be absolute and
// clean, and the file must be directly in one of dirs.
func InTokenDir(file string, dirs []string) bool {
	return filepath.IsAbs(file) && file == filepath.Clean(file) &&
		slices.ContainsFunc(dirs, func(dir string) bool { return filepath.Clean(dir) == filepath.Dir(file) })
}
