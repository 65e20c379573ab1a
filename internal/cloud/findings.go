package cloud

import (
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Severity says whether a finding refuses an object.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

const (
	// SpecPath is the prefix of the path of a finding about the providerSpec. A provider's other
	// findings are about the Machine's metadata.
	SpecPath = "providerSpec.value"
	// UnknownField is the message for a key that is not spelt exactly like any field.
	UnknownField = "unknown field"
)

// A Finding is something wrong with one field.
type Finding struct {
	Severity Severity `json:"severity"`
	Path     string   `json:"path"`
	Message  string   `json:"message"`
	// Original is the error in the form that the original's webhook gives it, with Muster's explanation. It is nil
	// for a check that the original does not make.
	Original *field.Error `json:"-"`
}

func (f Finding) String() string { return strings.TrimPrefix(f.Path+": ", ": ") + f.Message }

// Findings list every problem at once, so that the user can fix them all in one edit.
type Findings []Finding

// Add records a finding at a full path. The result points to it until the next finding is added.
func (f *Findings) Add(severity Severity, path, format string, args ...any) *Finding {
	*f = append(*f, Finding{Severity: severity, Path: path, Message: fmt.Sprintf(format, args...)})
	return &(*f)[len(*f)-1]
}

// Refuse records an error at a path below providerSpec.value.
func (f *Findings) Refuse(path, format string, args ...any) *Finding {
	return f.Add(SeverityError, SpecPath+"."+path, format, args...)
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

// CheckAPIVersion warns about an unusual apiVersion in a providerSpec. The usual groups are the
// Machine API's and formerGroup, which the cloud's providerSpecs used to have.
func (f *Findings) CheckAPIVersion(apiVersion, formerGroup string) {
	group, version, _ := strings.Cut(apiVersion, "/")
	knownGroup := group == machinev1.GroupName || group == formerGroup
	knownVersion := version == "v1beta1" || version == "v1"
	known := knownGroup && knownVersion
	if apiVersion != "" && !known {
		f.Warn("apiVersion", "%q is read as %s", apiVersion, machinev1.GroupVersion)
	}
}

// Texts returns the findings of one severity as text.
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
