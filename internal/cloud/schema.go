package cloud

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// A Schema describes a cloud's providerSpec.
type Schema struct {
	// Type is the struct that the providerSpec decodes into.
	Type reflect.Type
	// Implied are the paths of the fields that, when empty, take a value from the credentials or the
	// platform. Defaults may or may not write that value into the spec.
	Implied []string
}

func (s Schema) decodes(raw json.RawMessage) bool {
	return json.Unmarshal(raw, reflect.New(s.Type).Interface()) == nil
}

// FieldsOf returns the types of a struct's fields by their JSON names, including the fields of inlined structs.
func FieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		} else if field.Anonymous && field.Type.Kind() == reflect.Struct {
			maps.Copy(fields, FieldsOf(field.Type))
		}
	}
	return fields
}
