package cloud

import (
	"encoding/json"
	"strings"
)

// A Default is a value for one field. Its path starts below providerSpec.value, and writes a list
// index like a field: "disks.0.type". Launch records store it, so its JSON never changes.
type Default struct {
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// A LaunchDefaulter is a Provider with defaults that only the cloud can decide, so that admission cannot give them.
type LaunchDefaulter interface {
	// LaunchDefaults returns the values that a launch gives to empty fields, given what Resolve chose. The core
	// stores them in the providerSpec once the instance runs. It makes no network call.
	LaunchDefaults(m Machine, choices json.RawMessage) Defaults
}

// Defaults are edits to a providerSpec, which are applied in order.
type Defaults []Default

// Set gives a field a value.
func (d *Defaults) Set(path string, value any) { *d = append(*d, Default{path, value}) }

// Fill sets a field to value if the field is empty and value is not.
func (d *Defaults) Fill(path, current, value string) {
	if current == "" && value != "" {
		d.Set(path, value)
	}
}

// usualUserData is the Secret that OpenShift provides for workers.
const usualUserData = "worker-user-data"

// FillSecrets names the usual Secrets where the parsed spec names none and the cluster expects them.
func (d *Defaults) FillSecrets(c Candidate, parsed Spec, credentials string) {
	if parsed.Credentials.Name == "" && c.Expects(credentials) {
		d.Set("credentialsSecret.name", credentials)
	}
	if parsed.UserDataSecret == "" && c.Expects(usualUserData) {
		d.Set("userDataSecret.name", usualUserData)
	}
}

// Change sets a field to want, unless want is empty or is the current value.
func (d *Defaults) Change(path, current, want string) {
	if want != "" && want != current {
		d.Set(path, want)
	}
}

// Remove takes fields out.
func (d *Defaults) Remove(paths ...string) {
	for _, path := range paths {
		d.Set(path, nil)
	}
}

// Apply returns a JSON document with the fields set. A nil value removes its field. Every other field is kept.
func (d Defaults) Apply(raw []byte) []byte {
	if len(d) == 0 {
		return raw
	}
	root := decodeTree(raw)
	for _, field := range d {
		root = setAt(root, strings.Split(field.Path, "."), field.Value)
	}
	patched, _ := json.Marshal(root) // The tree contains only values that JSON can encode.
	return patched
}
