package lint

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/api/v1alpha1"
	admissionrules "github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/newset"
	"github.com/muster/muster/internal/tools/yamlfile"
)

func (c *checker) checkKind(o yamlfile.Object, kind string) {
	if o.Kind != kind {
		c.refuse("kind", "there is no kind %q; did you mean %s?", o.Kind, kind)
	}
	want := machinev1.GroupVersion.String()
	if kind == policyKind || kind == budgetKind {
		want = v1alpha1.GroupVersion.String()
	}
	if o.APIVersion != want {
		c.refuse("apiVersion", "want %s, got %q", want, o.APIVersion)
	}
}

// checkPlaceholders refuses each placeholder of "muster new" that is left in v, and reports whether there is one.
func (c *checker) checkPlaceholders(v yamlfile.Value, path string) (found bool) {
	if placeholder := newset.Placeholder.FindString(v.Text); placeholder != "" {
		c.refuse(path, "replace the placeholder %s", placeholder)
		return true
	}
	for n, child := range v.Children {
		at := yamlfile.ItemPath(path, n)
		if v.Type == yamlfile.Map {
			at = yamlfile.FieldPath(path, child.Key)
		}
		found = c.checkPlaceholders(child, at) || found
	}
	return found
}

// checkContent checks what a schema cannot express: the API server's rules for metadata, and the rules of the
// kinds that have no admission webhook.
func (c *checker) checkContent(object yamlfile.Value, kind string) {
	name := valueAt(object, "metadata.name").Text
	if name == "" && valueAt(object, "metadata.generateName").Text == "" {
		c.refuse("metadata.name", "is required")
	} else if name != "" && validation.IsDNS1123Subdomain(name) != nil {
		c.refuse("metadata.name", "%q is not a name: use up to 253 lower-case letters, digits, dashes and dots", name)
	}
	namespace := valueAt(object, "metadata.namespace").Text
	if namespace != "" && validation.IsDNS1123Label(namespace) != nil {
		c.refuse("metadata.namespace", "%q is not a namespace: use up to 63 lower-case letters, digits and dashes",
			namespace)
	}
	c.checkLabels(object)
	switch kind {
	case policyKind:
		c.checkPolicy(object)
	case budgetKind:
		c.checkBudget(object)
	case healthCheckKind:
		c.checkStartupTimeout(object)
		c.checkHealthCheck(object)
	}
}

func (c *checker) checkLabels(object yamlfile.Value) {
	const path = "metadata.labels"
	for _, label := range valueAt(object, path).Children {
		if problem := admissionrules.LabelProblem(label.Key, label.Text); problem != "" {
			c.refuse(yamlfile.FieldPath(path, label.Key), "%s", problem)
		}
	}
}

func (c *checker) checkStartupTimeout(object yamlfile.Value) {
	// The CRD's pattern accepts any text that starts with 0.
	const path = "spec.nodeStartupTimeout"
	refused := slices.ContainsFunc(c.found, func(f cloud.Finding) bool { return f.Path == path })
	if timeout := valueAt(object, path); timeout.Type == yamlfile.String && !refused {
		if _, err := time.ParseDuration(timeout.Text); err != nil {
			c.refuse(path, "%q is not a duration such as 10m", timeout.Text)
		}
	}
}

// checkHealthCheck reports what the controller would put in a MachineHealthCheck's conditions.
func (c *checker) checkHealthCheck(object yamlfile.Value) {
	var check machinev1.MachineHealthCheck
	if json.Unmarshal(object.JSON(), &check) != nil {
		return // The earlier checks name the values that cannot be decoded.
	}
	var found cloud.Findings
	add := func(severity cloud.Severity, field mapi.FieldError) {
		if field.Annotation {
			field.Path = yamlfile.FieldPath("metadata.annotations", field.Path)
		}
		found.Add(severity, field.Path, "%s", field.Problem)
	}
	// A file that names no namespace may be applied to any.
	if ref := check.Spec.RemediationTemplate; ref != nil && check.Namespace == "" {
		check.Namespace = ref.Namespace
	}
	ignored, err := healthrules.ReviewCheck(&check)
	if invalid, ok := errors.AsType[mapi.FieldError](err); ok {
		add(cloud.SeverityError, invalid)
	}
	for _, field := range ignored {
		add(cloud.SeverityWarning, field)
	}
	c.addNew(found)
}

// valueAt returns the value at a dotted path, or the zero Value.
func valueAt(v yamlfile.Value, path string) yamlfile.Value {
	for field := range strings.SplitSeq(path, ".") {
		v = v.Field(field)
	}
	return v
}
