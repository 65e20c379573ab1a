package cloud

import (
	"cmp"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
)

// An Admitter is a Provider that judges a providerSpec before it is stored. Its
// methods make no network call.
type Admitter interface {
	Provider

	// Defaults returns values for what the providerSpec leaves empty.
	Defaults(c Candidate) Defaults

	// Schema describes the providerSpec, for telling what a misspelt field was meant to be.
	Schema() Schema

	// Review returns everything that Parse finds, and what the original's webhook
	// finds besides. Whether the Secrets are named and exist is left to the caller.
	Review(c Candidate) Findings
}

// A Candidate is a Machine, or a MachineSet's template, that asks to be stored.
type Candidate struct {
	Machine
	// ControlPlane is true for a control-plane Machine.
	ControlPlane bool
	// ARM says that default sizes and images are for arm64.
	ARM bool
	// Offline says that Platform is unknown, rather than empty.
	Offline bool
	// Expects reports whether the cluster is meant to have a Secret of that name.
	// Only then is it a default: elsewhere, naming no Secret has a meaning.
	Expects func(secret string) bool
}

// OnARM is Candidate.ARM in a cluster: defaults follow the controller's own architecture.
const OnARM = runtime.GOARCH == "arm64"

// ClusterName starts the names of what OpenShift's installer creates, or is empty.
func (c Candidate) ClusterName() string { return cmp.Or(c.Platform.InfrastructureName, c.ClusterID) }

// ForArch returns the value for the candidate's architecture.
func (c Candidate) ForArch(amd64, arm64 string) string {
	if c.ARM {
		return arm64
	}
	return amd64
}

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

// Severity says whether a finding refuses an object.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

const (
	// SpecPath starts the path of a provider's finding about the providerSpec. Its
	// other findings are about the Machine's metadata.
	SpecPath = "providerSpec.value"
	// UnknownField is the message for a key that the type does not spell that way.
	UnknownField = "unknown field"
)

// A Finding is something wrong with one field.
type Finding struct {
	Severity Severity `json:"severity"`
	Path     string   `json:"path"`
	Message  string   `json:"message"`
}

func (f Finding) String() string { return strings.TrimPrefix(f.Path+": ", ": ") + f.Message }

// Findings collect all that is wrong, so that one edit can mend it.
type Findings []Finding

// Add records a finding at a whole path.
func (f *Findings) Add(severity Severity, path, format string, args ...any) {
	*f = append(*f, Finding{severity, path, fmt.Sprintf(format, args...)})
}

// Refuse records an error at a path below providerSpec.value.
func (f *Findings) Refuse(path, format string, args ...any) {
	f.Add(SeverityError, SpecPath+"."+path, format, args...)
}

// Warn records a warning at a path below providerSpec.value.
func (f *Findings) Warn(path, format string, args ...any) {
	f.Add(SeverityWarning, SpecPath+"."+path, format, args...)
}

// Withdraw removes the findings at a path below providerSpec.value, and reports
// whether there were any.
func (f *Findings) Withdraw(path string) bool {
	before := len(*f)
	*f = slices.DeleteFunc(*f, func(found Finding) bool { return found.Path == SpecPath+"."+path })
	return len(*f) < before
}

// CheckAPIVersion warns of a providerSpec's apiVersion that is neither the
// Machine API's nor of the group that the cloud once had to itself.
func (f *Findings) CheckAPIVersion(apiVersion, formerGroup string) {
	group, version, _ := strings.Cut(apiVersion, "/")
	if apiVersion != "" &&
		(group != machinev1.GroupName && group != formerGroup || version != "v1beta1" && version != "v1") {
		f.Warn("apiVersion", "%q is read as %s", apiVersion, machinev1.GroupVersion)
	}
}

// Texts words the findings of one severity.
func (f Findings) Texts(severity Severity) []string {
	var texts []string
	for _, found := range f {
		if found.Severity == severity {
			texts = append(texts, found.String())
		}
	}
	return texts
}

// Err returns the errors as one Invalid error, or nil.
func (f Findings) Err() error {
	if texts := f.Texts(SeverityError); texts != nil {
		return Errorf(Invalid, "%s", strings.Join(texts, "; "))
	}
	return nil
}

// Read is Decode with findings. After an error the value is incomplete, and
// checking it further would blame fields that are right.
func Read[T any](raw json.RawMessage) (*T, Findings) {
	value, warnings, err := Decode[T](raw)
	var found Findings
	if err != nil {
		path, message, _ := strings.Cut(err.Error(), ": ")
		found.Add(SeverityError, path, "%s", message)
	}
	for _, warning := range warnings {
		found.Add(SeverityWarning, strings.TrimSuffix(warning, ": "+UnknownField), UnknownField)
	}
	return value, found
}
