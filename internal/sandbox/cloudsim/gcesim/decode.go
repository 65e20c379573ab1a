package gcesim

import (
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// decode reads the body with Google's own types, and refuses what they do not
// describe.
func (r *request) decode(into proto.Message) *refusal {
	if err := protojson.Unmarshal(r.body, into); err != nil {
		return refuse(http.StatusBadRequest, "parseError", "Invalid JSON payload received. %v", err)
	}
	var refused *refusal
	_ = protorange.Range(into.ProtoReflect(), func(at protopath.Values) error {
		last := at.Index(-1)
		if last.Step.Kind() != protopath.FieldAccessStep || fitsEnum(last.Step.FieldDescriptor(), last.Value) {
			return nil
		}
		refused = invalid(fieldPath(at.Path), last.Value.String(), "Must be one of the values of the enumeration.")
		return protorange.Terminate
	})
	return refused
}

// fitsEnum reports whether a field's value is allowed, if the field stands for an enumeration. The API
// declares such a field as a string, beside an enum that has the field's name.
func fitsEnum(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	if field.Kind() != protoreflect.StringKind || field.IsList() {
		return true
	}
	name := field.JSONName()
	enum := field.ContainingMessage().Enums().ByName(protoreflect.Name(strings.ToUpper(name[:1]) + name[1:]))
	if enum == nil {
		return true
	}
	member := enum.Values().ByName(protoreflect.Name(value.String()))
	return member != nil && member.Number() != 0
}

func fieldPath(path protopath.Path) string {
	var out strings.Builder
	out.WriteString("resource")
	for _, step := range path[1:] {
		if step.Kind() == protopath.FieldAccessStep {
			out.WriteString("." + step.FieldDescriptor().JSONName())
		} else {
			out.WriteString(step.String())
		}
	}
	return out.String()
}
