// Package version knows which release this program is.
package version

import "runtime/debug"

// version is set by the linker: see hack/release, hack/image and the Dockerfile.
var version string

// Version returns the version that the linker set, or else the version that go install fetched, or else "devel".
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
