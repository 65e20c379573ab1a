package lint

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/deploy"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/yamlfile"
)

const (
	healthCheck = "MachineHealthCheck"
	policy      = "MachineSetPolicy"
)

// machineSpecs holds the path to the Machine's spec in each kind that has one.
var machineSpecs = map[string]string{"Machine": "spec", "MachineSet": "spec.template.spec"}

// A schema is the part of OpenAPI that the CRDs use outside their status. One
// without a type allows anything.
type schema struct {
	Type       string             `json:"type"`
	Format     string             `json:"format"`
	Properties map[string]*schema `json:"properties"`
	Values     *schema            `json:"additionalProperties"`
	Items      *schema            `json:"items"`
	Required   []string           `json:"required"`
	Enum       []string           `json:"enum"`
	Pattern    *regexp.Regexp     `json:"pattern"`
	MinLength  int                `json:"minLength"`
	MaxLength  int                `json:"maxLength"`
	MinItems   int                `json:"minItems"`

	IntOrString bool     `json:"x-kubernetes-int-or-string"`
	ListKeys    []string `json:"x-kubernetes-list-map-keys"`

	// foldsCase says that whoever reads its fields ignores their case.
	foldsCase bool
}

// crdSchemas reads the CRDs that Muster ships, by kind.
func crdSchemas() (map[string]*schema, error) {
	crds, err := yamlfile.Parse("the built-in CRDs", deploy.CRDs())
	if err != nil {
		return nil, err
	}
	schemas := map[string]*schema{}
	for _, crd := range crds {
		root := &schema{}
		if err := json.Unmarshal(at(at(crd.Value, "spec.versions").Children[0], "schema.openAPIV3Schema").JSON(),
			root); err != nil {
			return nil, fmt.Errorf("read the built-in CRD %s: %w", crd.Name(), err)
		}
		root.Properties["metadata"] = schemaOf(reflect.TypeFor[metav1.ObjectMeta](), false)
		// A field that belongs in the status belongs nowhere in a manifest.
		root.Properties["status"] = &schema{}
		schemas[at(crd.Value, "spec.names.kind").Text] = root
	}
	return schemas, nil
}

// providerSchemas describes what the CRDs leave open, by the providerSpec's kind.
func providerSchemas(providers cloud.Providers) map[string]*schema {
	schemas := map[string]*schema{}
	for _, p := range providers {
		if admitter, ok := p.(cloud.Admitter); ok {
			schemas[p.Traits().SpecKind] = schemaOf(admitter.Schema().Type, true)
		}
	}
	return schemas
}

// schemaFor returns a kind's schema, with that of the object's providerSpec in place.
func (l *linter) schemaFor(object yamlfile.Value, kind string) *schema {
	if spec, ok := machineSpecs[kind]; ok {
		path := spec + "." + cloud.SpecPath
		if value := l.specs[cloud.KindOf(at(object, path).JSON())]; value != nil {
			return l.kinds[kind].with(path, value)
		}
	}
	return l.kinds[kind]
}

// with returns a copy in which the field at a dotted path has another schema.
func (s *schema) with(path string, replacement *schema) *schema {
	if path == "" {
		return replacement
	}
	field, rest, _ := strings.Cut(path, ".")
	changed := *s
	changed.Properties = maps.Clone(s.Properties)
	changed.Properties[field] = s.Properties[field].with(rest, replacement)
	return &changed
}

func at(v yamlfile.Value, path string) yamlfile.Value {
	for field := range strings.SplitSeq(path, ".") {
		v = v.Field(field)
	}
	return v
}

func schemaOf(t reflect.Type, foldsCase bool) *schema {
	if t == reflect.TypeFor[metav1.Time]() {
		return &schema{Type: "string", Format: "date-time"}
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return &schema{}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), foldsCase)
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Int32, reflect.Int64:
		return &schema{Type: "integer", Format: t.Kind().String()}
	case reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem(), foldsCase)}
	case reflect.Map:
		return &schema{Type: "object", Values: schemaOf(t.Elem(), foldsCase)}
	case reflect.Struct:
		s := &schema{Type: "object", Properties: map[string]*schema{}, foldsCase: foldsCase}
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" {
				maps.Copy(s.Properties, schemaOf(field.Type, foldsCase).Properties)
			} else {
				s.Properties[name] = schemaOf(field.Type, foldsCase)
			}
		}
		return s
	}
	return &schema{}
}
