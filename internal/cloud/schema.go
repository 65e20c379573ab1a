package cloud

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// A Schema describes a cloud's providerSpec.
type Schema struct {
	// Type is the struct that it decodes into.
	Type reflect.Type
	// Implied are the paths of the fields that, left empty, take a value from the
	// credentials or the platform, whether or not Defaults writes it down.
	Implied []string
}

func (s Schema) decodes(raw json.RawMessage) bool {
	return json.Unmarshal(raw, reflect.New(s.Type).Interface()) == nil
}

// fieldsOf returns a struct's fields by their names in JSON.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		} else if field.Anonymous && field.Type.Kind() == reflect.Struct {
			maps.Copy(fields, fieldsOf(field.Type))
		}
	}
	return fields
}
