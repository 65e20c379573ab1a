// Package lint checks Machine API manifests without a cluster, for "muster lint". It checks their structure against
// the CRDs with the API server's libraries, and their content with Muster's admission rules. To each finding it adds
// the line in the file and, where it can, a guess at what the author meant.
//
// Start with Run in lint.go. structure.go, content.go, policy.go and budget.go have the checks, and suggest.go
// has the guesses.
package lint

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/muster/muster/api/v1alpha1"
	admissionrules "github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/mapi/spelling"
	"github.com/muster/muster/internal/tools/yamlfile"
)

const (
	healthCheckKind = "MachineHealthCheck"
	policyKind      = "MachineSetPolicy"
	budgetKind      = "MachineDisruptionBudget"
)

// machineSpecPaths has the path to the Machine's spec in each kind that has one.
var machineSpecPaths = map[string]string{"Machine": "spec", "MachineSet": "spec.template.spec"}

// maxFindings bounds a report, which could otherwise take far more memory than the files that it is about.
const maxFindings = 100_000

// Run checks every object. A mistake in a file is a finding. A file that cannot be opened is an error, and the
// report then covers the other files.
func Run(objects iter.Seq2[yamlfile.Object, error], providers cloud.Providers) (Report, error) {
	r := Report{Findings: []Finding{}}
	crds, err := crdSchemas()
	if err != nil {
		return r, err
	}
	l := linter{admissionrules.Rules{Providers: providers}, crds, providerSpecSchemas(providers)}
	var unreadable []error
	var selectors selectorCheck
	for o, err := range objects {
		if fault, ok := errors.AsType[*yamlfile.Error](err); ok {
			r.Findings = append(r.Findings, fileError(fault.File, fault.Line, fault.Message))
		} else if err != nil {
			unreadable = append(unreadable, err)
		} else if kind := kindOf(o); kind == "" {
			r.Skipped++
		} else {
			r.Checked++
			r.Findings = append(r.Findings, l.check(o, kind)...)
			selectors.add(o, kind)
		}
		if len(r.Findings) > maxFindings {
			next := r.Findings[maxFindings]
			message := fmt.Sprintf("the check stopped here, at the limit of %d findings", maxFindings)
			r.Findings = append(r.Findings[:maxFindings], fileError(next.File, next.Line, message))
			return r, errors.Join(unreadable...)
		}
	}
	r.Findings = append(r.Findings, selectors.findings()...)
	return r, errors.Join(unreadable...)
}

// fileError returns an error that is about no particular field.
func fileError(file string, line int, message string) Finding {
	return Finding{File: file, Line: line, Severity: cloud.SeverityError, Message: message}
}

// kindOf returns the kind that an object is checked as, or "" if the object is skipped.
func kindOf(o yamlfile.Object) string {
	group := o.GroupKind().Group
	ownGroup := spelling.Distance(group, v1alpha1.GroupVersion.Group) <= 2
	ownKind := o.Kind == policyKind || o.Kind == budgetKind
	wrongGroup := group == "" || group == machinev1.GroupName
	likeBudget := strings.Contains(o.Kind, "Budget") || spelling.Distance(o.Kind, budgetKind) <= 2
	switch {
	case ownKind && wrongGroup:
		return o.Kind
	case ownGroup && likeBudget:
		return budgetKind
	case ownGroup:
		return policyKind
	}
	return o.IntendedKind()
}

type linter struct {
	admission admissionrules.Rules
	// crds and providerSpecs are schemas, by kind.
	crds, providerSpecs map[string]schema.Structural
}

// schemaFor returns a kind's schema, completed with the schema of the object's own providerSpec.
func (l *linter) schemaFor(object yamlfile.Value, kind string) schema.Structural {
	if spec, ok := machineSpecPaths[kind]; ok {
		path := spec + "." + cloud.SpecPath
		if s, ok := l.providerSpecs[l.admission.Providers.KindOf(valueAt(object, path).JSON())]; ok {
			return withField(l.crds[kind], path, s)
		}
	}
	return l.crds[kind]
}

func (l *linter) check(o yamlfile.Object, kind string) []Finding {
	if fault, ok := errors.AsType[*yamlfile.Error](o.CheckSize()); ok {
		return []Finding{fileError(fault.File, fault.Line, fault.Message)}
	}
	// The author did not write the status, and the API server ignores it on creation.
	written := o.Value
	written.Children = slices.DeleteFunc(slices.Clone(o.Children), func(field yamlfile.Value) bool {
		return field.Key == "status"
	})

	root := l.schemaFor(written, kind)
	c := checker{fieldNames: sync.OnceValue(func() map[string]bool { return fieldNames(root) })}
	c.checkKind(o, kind)
	c.checkStructure(written, root)
	unfinished := c.checkPlaceholders(written, "")
	// A value of the wrong type cannot be decoded, so further checks would blame fields that are right. So would
	// checks of a selector or a zone that is still a placeholder.
	if !c.mistyped && !unfinished {
		c.checkContent(written, kind)
		if _, hasMachine := machineSpecPaths[kind]; hasMachine {
			c.addNew(l.admission.Lint(admissionrules.Kind(kind), written.JSON()))
		}
	}
	return locate(o, kind, c.found)
}

// locate returns the findings about an object and its duplicate keys, with their lines and in the order of the file.
func locate(o yamlfile.Object, kind string, found cloud.Findings) []Finding {
	var findings []Finding
	name := conditions.Clip(o.Name())
	add := func(line int, f cloud.Finding) {
		findings = append(findings, Finding{
			File: o.File, Line: line, Severity: f.Severity, Kind: kind, Name: name,
			Path: conditions.Clip(f.Path), Message: conditions.Clip(f.Message),
		})
	}
	for _, d := range o.Duplicates() {
		message := fmt.Sprintf("duplicate key, first set on line %d", d.First)
		add(d.Line, cloud.Finding{Severity: cloud.SeverityError, Path: d.Path, Message: message})
	}
	lines := o.Lines()
	for _, f := range found {
		add(lines.Of(f.Path), f)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings
}

// A checker collects the findings about one object.
type checker struct {
	found cloud.Findings
	// mistyped is true once some value has the wrong type.
	mistyped bool
	// fieldNames returns every field name in the object's schema. It saves searching the schema for the right
	// place of a key that is known nowhere.
	fieldNames func() map[string]bool
}

func (c *checker) refuse(path, format string, args ...any) {
	c.found.Add(cloud.SeverityError, path, format, args...)
}

func (c *checker) warn(path, format string, args ...any) {
	c.found.Add(cloud.SeverityWarning, path, format, args...)
}

// refuseNew refuses the fields that have no error yet.
func (c *checker) refuseNew(problems []mapi.FieldError) {
	var found cloud.Findings
	for _, field := range problems {
		found.Add(cloud.SeverityError, field.Path, "%s", field.Problem)
	}
	c.addNew(found)
}

// addNew adds the findings of admission or of a controller, except those about a field that has a finding already.
// An error about a field replaces a warning about the same field.
func (c *checker) addNew(others cloud.Findings) {
	// Admission does not always put brackets around a key that contains dots, so paths are compared without them.
	dotted := strings.NewReplacer("[", ".", "]", "")
	place := func(f cloud.Finding) string { return strings.TrimPrefix(dotted.Replace(f.Path), ".") }
	reported, refused := map[string]bool{}, map[string]bool{}
	for _, f := range c.found {
		reported[place(f)] = true
		refused[place(f)] = refused[place(f)] || f.Severity == cloud.SeverityError
	}
	for _, f := range others {
		fromExport := f.Severity == cloud.SeverityWarning && strings.HasSuffix(f.Path, "."+exportedField)
		switch at := place(f); {
		case f.Severity == cloud.SeverityError && !refused[at]:
			c.found = append(c.found, f)
			refused[at] = true
		case !fromExport && !reported[at]:
			c.found = append(c.found, f)
		}
	}
	c.found = slices.DeleteFunc(c.found, func(f cloud.Finding) bool {
		return f.Severity == cloud.SeverityWarning && refused[place(f)]
	})
}
