package plan

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/lint"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// The kinds that are planned.
const (
	machineKind = "Machine"
	setKind     = "MachineSet"
	policyKind  = "MachineSetPolicy"
	budgetKind  = "MachineDisruptionBudget"
)

// Manifests are the objects in a user's files, which lint has passed.
type Manifests struct {
	planned  []manifest
	others   []Reference
	warnings []lint.Finding
}

// A manifest is an object of a kind that is planned.
type manifest struct {
	yamlfile.Object
	// namespace is the object's own, or else the command's.
	namespace string
}

// An InvalidError lists the errors in some manifests.
type InvalidError struct{ Findings []lint.Finding }

func (e *InvalidError) Error() string {
	lines := []string{"there is no plan, because these manifests have errors:"}
	for _, f := range e.Findings {
		lines = append(lines, f.String())
	}
	return strings.Join(lines, "\n")
}

// splitFindings returns the warnings, and an *InvalidError if there are errors too.
func splitFindings(found []lint.Finding) (warnings []lint.Finding, _ error) {
	warnings = []lint.Finding{}
	var refusals []lint.Finding
	for _, f := range found {
		if f.Severity == cloud.SeverityError {
			refusals = append(refusals, f)
		} else {
			warnings = append(warnings, f)
		}
	}
	if len(refusals) > 0 {
		return nil, &InvalidError{refusals}
	}
	return warnings, nil
}

// A Scope says which namespace the manifests are for.
type Scope struct {
	// Namespace is for the manifests that name none.
	Namespace string
	// Only is true if the user named the namespace. As in kubectl, a manifest may then name no other.
	Only bool
}

// ReadManifests checks objects as lint does. If one has an error, the error is an *InvalidError.
func ReadManifests(
	objects iter.Seq2[yamlfile.Object, error], scope Scope, providers cloud.Providers,
) (*Manifests, error) {
	m := &Manifests{others: []Reference{}}
	toCheck := func(yield func(yamlfile.Object, error) bool) {
		for o, err := range objects {
			toLint := err != nil || m.add(o, scope)
			if toLint && !yield(o, err) {
				return
			}
		}
	}
	linted, err := lint.Run(toCheck, providers)
	if err != nil {
		return nil, err
	}
	refuseUnknownFields(linted.Findings)
	if m.warnings, err = splitFindings(slices.Concat(linted.Findings, m.checkNames(scope))); err != nil {
		return nil, err
	}
	if len(m.planned) == 0 {
		return nil, m.nothingToPlan()
	}
	return m, nil
}

// refuseUnknownFields makes an error of each unknown field in Muster's own kinds, as kubectl apply does. In the other
// kinds it stays a warning, because the cluster's CRDs may be newer than the schemas that lint has.
func refuseUnknownFields(found []lint.Finding) {
	for n, f := range found {
		suggestion, unknown := strings.CutPrefix(f.Message, lint.IgnoredField)
		if unknown && slices.Contains([]string{policyKind, budgetKind}, f.Kind) {
			found[n].Severity = cloud.SeverityError
			found[n].Message = cloud.UnknownField + ", which kubectl apply refuses" + suggestion
		}
	}
}

// add keeps an object, and reports whether it is meant to be of a kind that is planned.
func (m *Manifests) add(o yamlfile.Object, scope Scope) (planned bool) {
	namespace := o.Field("metadata").Field("namespace").Text
	group := o.GroupKind().Group
	musters := group == v1alpha1.GroupVersion.Group
	inWrongGroup := group == machinev1.GroupName && slices.Contains([]string{policyKind, budgetKind}, o.Kind)
	if musters || inWrongGroup || slices.Contains([]string{machineKind, setKind}, o.IntendedKind()) {
		m.planned = append(m.planned, manifest{o, cmp.Or(namespace, scope.Namespace)})
		return true
	}
	m.others = append(m.others, manifest{o, namespace}.reference())
	return false
}

// checkNames refuses the objects that kubectl apply could not tell apart, or would not send.
func (m *Manifests) checkNames(scope Scope) (found []lint.Finding) {
	first := map[[3]string]manifest{}
	for _, o := range m.planned {
		key := [3]string{o.Kind, o.namespace, o.Name()}
		earlier, repeated := first[key]
		switch generated := o.Field("metadata").Field("generateName").Text != ""; {
		case o.Name() == "" && generated:
			found = append(found, o.refusal("metadata.name", "is required, because kubectl apply refuses generateName"))
		case scope.Only && o.namespace != scope.Namespace:
			found = append(found, o.refusal("metadata.namespace", "is %s, and --namespace says %s",
				o.namespace, scope.Namespace))
		case repeated && o.Name() != "":
			found = append(found, o.refusal("metadata.name", "the same object is also at %s; give only one of them",
				yamlfile.Position(earlier.File, int(earlier.Line))))
		default:
			first[key] = o
		}
	}
	return found
}

func (m *Manifests) nothingToPlan() error {
	message := "found no MachineSet, MachineSetPolicy, MachineDisruptionBudget or Machine to plan"
	if len(m.others) > 0 {
		message += ", but only " + listReferences(m.others)
	}
	return errors.New(message)
}

// Namespaces returns the namespaces that the manifests are for.
func (m *Manifests) Namespaces() (names []string) {
	for _, o := range m.planned {
		names = append(names, o.namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (m manifest) reference() Reference {
	return Reference{Kind: m.Kind, Namespace: m.namespace, Name: m.Name(), File: m.File, Line: int(m.Line)}
}

func (m manifest) finding(severity cloud.Severity, path, message string) lint.Finding {
	return lint.Finding{
		File: m.File, Line: m.LineOf(path), Severity: severity, Kind: m.Kind, Name: m.Name(), Path: path,
		Message: message,
	}
}

func (m manifest) refusal(path, format string, args ...any) lint.Finding {
	return m.finding(cloud.SeverityError, path, fmt.Sprintf(format, args...))
}

func (m manifest) warning(path, format string, args ...any) lint.Finding {
	return m.finding(cloud.SeverityWarning, path, fmt.Sprintf(format, args...))
}
