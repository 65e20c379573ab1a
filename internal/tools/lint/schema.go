package lint

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/deploy"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// anyValue is the schema that allows everything.
var anyValue = schema.Structural{Extensions: schema.Extensions{XPreserveUnknownFields: true}}

// crdSchemas returns the schemas of the CRDs that Muster ships, by kind.
func crdSchemas() (map[string]schema.Structural, error) {
	objects, err := yamlfile.Parse("the built-in CRDs", deploy.CRDs())
	if err != nil {
		return nil, err
	}
	schemas := map[string]schema.Structural{}
	for _, o := range objects {
		root, err := crdSchema(o)
		if err != nil {
			return nil, fmt.Errorf("read the built-in CRD %s: %w", o.Name(), err)
		}
		// A CRD does not describe metadata, because the API server decodes it into this type.
		root.Properties["metadata"] = schemaOf(reflect.TypeFor[metav1.ObjectMeta]())
		// Without its fields, the status is never suggested as the place for an unknown field.
		root.Properties["status"] = anyValue
		schemas[valueAt(o.Value, "spec.names.kind").Text] = *root
	}
	return schemas, nil
}

func crdSchema(o yamlfile.Object) (*schema.Structural, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := o.Decode(&crd); err != nil {
		return nil, err
	}
	var props apiextensions.JSONSchemaProps
	convert := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps
	if err := convert(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, err
	}
	return schema.NewStructural(&props)
}

// providerSpecSchemas returns the schema of each cloud's providerSpec, by its kind. The CRDs leave that field open.
func providerSpecSchemas(providers cloud.Providers) map[string]schema.Structural {
	schemas := map[string]schema.Structural{}
	for _, p := range providers {
		if admitter, ok := p.(cloud.Admitter); ok {
			schemas[p.Traits().SpecKind] = schemaOf(admitter.Schema().Type)
		}
	}
	return schemas
}

// withField returns a copy of s in which the field at a dotted path has another schema.
func withField(s schema.Structural, path string, replacement schema.Structural) schema.Structural {
	if path == "" {
		return replacement
	}
	field, rest, _ := strings.Cut(path, ".")
	s.Properties = maps.Clone(s.Properties)
	s.Properties[field] = withField(s.Properties[field], rest, replacement)
	return s
}

// schemaOf describes the JSON that decodes into a Go type.
func schemaOf(t reflect.Type) schema.Structural {
	if t == reflect.TypeFor[metav1.Time]() {
		return typed("string", "date-time")
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return anyValue
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.String:
		return typed("string", "")
	case reflect.Bool:
		return typed("boolean", "")
	case reflect.Int32, reflect.Int64:
		return typed("integer", t.Kind().String())
	case reflect.Slice:
		s := typed("array", "")
		s.Items = new(schemaOf(t.Elem()))
		return s
	case reflect.Map:
		s := typed("object", "")
		s.AdditionalProperties = &schema.StructuralOrBool{Structural: new(schemaOf(t.Elem()))}
		return s
	case reflect.Struct:
		s := typed("object", "")
		s.Properties = map[string]schema.Structural{}
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" {
				maps.Copy(s.Properties, schemaOf(field.Type).Properties)
			} else {
				s.Properties[name] = schemaOf(field.Type)
			}
		}
		return s
	}
	return anyValue
}

func typed(name, format string) schema.Structural {
	return schema.Structural{Generic: schema.Generic{Type: name},
		ValueValidation: &schema.ValueValidation{Format: format}}
}
