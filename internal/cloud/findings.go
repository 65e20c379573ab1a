package cloud

import (
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
)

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
