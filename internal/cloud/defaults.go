package cloud

import (
	"encoding/json"
	"strings"
)

// A Default is a value for one field. Its path starts below providerSpec.value,
// and has dots before list indexes too: "disks.0.type".
type Default struct {
	Path  string
	Value any
}

// Defaults are applied in order.
type Defaults []Default

// Set gives a field a value.
func (d *Defaults) Set(path string, value any) { *d = append(*d, Default{path, value}) }

// Fill gives a value to a field that has none, if there is one to give.
func (d *Defaults) Fill(path, has, value string) {
	if has == "" && value != "" {
		d.Set(path, value)
	}
}

// usualUserData is the Secret that OpenShift provides for workers.
const usualUserData = "worker-user-data"

// FillSecrets names the usual Secrets where the parsed spec names none.
func (d *Defaults) FillSecrets(c Candidate, has Spec, credentials string) {
	if has.Credentials.Name == "" && c.Expects(credentials) {
		d.Set("credentialsSecret.name", credentials)
	}
	if has.UserDataSecret == "" && c.Expects(usualUserData) {
		d.Set("userDataSecret.name", usualUserData)
	}
}

// Change gives a field the value that is wanted, if one is and the field has another.
func (d *Defaults) Change(path, has, want string) {
	if want != "" && want != has {
		d.Set(path, want)
	}
}

// Remove takes fields out.
func (d *Defaults) Remove(paths ...string) {
	for _, path := range paths {
		d.Set(path, nil)
	}
}

// Apply sets the fields in a document, removes those whose value is nil, and keeps all else.
func (d Defaults) Apply(raw []byte) []byte {
	if len(d) == 0 {
		return raw
	}
	root := tree(raw)
	for _, field := range d {
		root = set(root, strings.Split(field.Path, "."), field.Value)
	}
	patched, _ := json.Marshal(root) // It holds nothing but JSON's own values.
	return patched
}
