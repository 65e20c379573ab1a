// Package lint checks Machine API manifests without a cluster: their structure
// against the CRDs, and their content by the admission rules. It adds what only a
// file has, which is lines, and guesses what a stray field was meant to be.
package lint

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	admissionrules "github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/report"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// A Report is the result of linting. Its JSON is documented and stable.
type Report struct {
	// Checked counts the objects that have rules, and Skipped those of other kinds.
	Checked  int       `json:"checked"`
	Skipped  int       `json:"skipped"`
	Findings []Finding `json:"findings"`
}

// A Finding is something wrong at one place in a file.
type Finding struct {
	File     string         `json:"file"`
	Line     int            `json:"line,omitempty"`
	Severity cloud.Severity `json:"severity"`
	// Kind, Name and Path are empty when the file cannot be parsed.
	Kind    string `json:"kind,omitempty"`
	Name    string `json:"name,omitempty"`
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

// String is one line, safe for a terminal.
func (f Finding) String() string {
	parts := []string{yamlfile.Position(f.File, f.Line), string(f.Severity), strings.TrimSpace(f.Kind + " " + f.Name),
		f.Path, f.Message}
	return report.Printable(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
}

// maxFindings bounds a report, which would otherwise take far more memory than its files.
const maxFindings = 100_000

// Run checks every object. A fault in a file is a finding. A file that cannot be
// opened is an error, and the report then covers the others.
func Run(objects iter.Seq2[yamlfile.Object, error], providers cloud.Providers) (Report, error) {
	r := Report{Findings: []Finding{}}
	l, err := newLinter(providers)
	if err != nil {
		return r, err
	}
	var unreadable []error
	for o, err := range objects {
		if fault, ok := errors.AsType[*yamlfile.Error](err); ok {
			r.Findings = append(r.Findings,
				Finding{File: fault.File, Line: fault.Line, Severity: cloud.SeverityError, Message: fault.Message})
		} else if err != nil {
			unreadable = append(unreadable, err)
		} else if kind := kindOf(o); kind == "" {
			r.Skipped++
		} else {
			r.Checked++
			r.Findings = append(r.Findings, l.check(o, kind)...)
		}
		if len(r.Findings) > maxFindings {
			next := r.Findings[maxFindings]
			r.Findings = append(r.Findings[:maxFindings],
				Finding{File: next.File, Line: next.Line, Severity: cloud.SeverityError,
					Message: fmt.Sprintf("the check stopped here, at the limit of %d findings", maxFindings)})
			break
		}
	}
	return r, errors.Join(unreadable...)
}

// kindOf returns the kind that has rules for an object, or "".
func kindOf(o yamlfile.Object) string {
	if o.GroupKind().Group == v1alpha1.GroupVersion.Group ||
		o.Kind == policy && o.GroupKind().Group == machinev1.GroupName {
		return policy
	}
	return o.Meant()
}

// Count returns how many findings have that severity.
func (r Report) Count(severity cloud.Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Text words the report for a terminal.
func (r Report) Text() string {
	var out strings.Builder
	for _, f := range r.Findings {
		out.WriteString(f.String() + "\n")
	}
	fmt.Fprintf(&out, "Objects checked: %d, of other kinds: %d. Errors: %d, warnings: %d.\n",
		r.Checked, r.Skipped, r.Count(cloud.SeverityError), r.Count(cloud.SeverityWarning))
	return out.String()
}

type linter struct {
	rules admissionrules.Rules
	// kinds holds each kind's schema, and specs that of each kind of providerSpec.
	kinds, specs map[string]*schema
}

func newLinter(providers cloud.Providers) (*linter, error) {
	kinds, err := crdSchemas()
	return &linter{rules: admissionrules.Rules{Providers: providers}, kinds: kinds,
		specs: providerSchemas(providers)}, err
}

func (l *linter) check(o yamlfile.Object, kind string) []Finding {
	if fault, ok := errors.AsType[*yamlfile.Error](o.CheckSize()); ok {
		return []Finding{{File: fault.File, Line: fault.Line, Severity: cloud.SeverityError, Message: fault.Message}}
	}
	// A status is not the author's, and the API server ignores it on creation.
	written := o.Value
	written.Children = slices.DeleteFunc(slices.Clone(o.Children), func(field yamlfile.Value) bool {
		return field.Key == "status"
	})

	c := checker{}
	c.checkType(o, kind)
	c.walk(written, l.schemaFor(written, kind), "")
	// Rules that read a value of the wrong type would blame fields that are right.
	if !c.mistyped {
		c.checkContent(written, kind)
		if _, hasMachine := machineSpecs[kind]; hasMachine {
			c.merge(l.rules.Lint(admissionrules.Kind(kind), written.JSON()))
		}
	}

	var findings []Finding
	name, lines := yamlfile.Clip(o.Name()), o.Lines()
	add := func(line int, f cloud.Finding) {
		findings = append(findings, Finding{
			File: o.File, Line: line, Severity: f.Severity, Kind: kind, Name: name, Path: yamlfile.Clip(f.Path),
			Message: yamlfile.Clip(f.Message),
		})
	}
	for _, d := range o.Duplicates() {
		add(d.Line, cloud.Finding{Severity: cloud.SeverityError, Path: d.Path,
			Message: fmt.Sprintf("duplicate key, first set on line %d", d.First)})
	}
	for _, f := range c.found {
		add(lines.Of(f.Path), f)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings
}

// merge adds the findings of admission or a controller, except those that have been made
// already. An error about a field replaces a warning about the same.
func (c *checker) merge(admitted cloud.Findings) {
	// Admission writes a key with dots as it writes any other.
	dotted := strings.NewReplacer("[", ".", "]", "")
	place := func(f cloud.Finding) string { return strings.TrimPrefix(dotted.Replace(f.Path), ".") }
	made, refused := map[string]bool{}, map[string]bool{}
	for _, f := range c.found {
		made[place(f)] = true
		refused[place(f)] = refused[place(f)] || f.Severity == cloud.SeverityError
	}
	for _, f := range admitted {
		exported := f.Message == cloud.UnknownField && strings.HasSuffix(f.Path, "."+exportedField)
		switch at := place(f); {
		case f.Severity == cloud.SeverityError && !refused[at]:
			c.found, refused[at] = append(c.found, f), true
		case !exported && !made[at]:
			c.found = append(c.found, f)
		}
	}
	c.found = slices.DeleteFunc(c.found, func(f cloud.Finding) bool {
		return f.Severity == cloud.SeverityWarning && refused[place(f)]
	})
}
