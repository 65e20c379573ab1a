package cloud

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	sigsjson "sigs.k8s.io/json"
)

// Decode reads a providerSpec as the original does, ignoring the case of keys
// and whatever apiVersion it claims. It returns a warning for each key that is
// not spelt as the type spells it. On error it still returns what it could read.
func Decode[T any](raw json.RawMessage) (spec *T, warnings []string, err error) {
	spec = new(T)
	if err := json.Unmarshal(raw, spec); err != nil {
		return spec, nil, decodeError(err)
	}
	strict, err := sigsjson.UnmarshalStrict(raw, new(T), sigsjson.DisallowUnknownFields)
	if err != nil {
		return spec, nil, decodeError(err)
	}
	for _, e := range strict {
		if field, ok := e.(sigsjson.FieldError); ok { //nolint:errorlint // never wrapped
			warnings = append(warnings, "providerSpec.value."+field.FieldPath()+": unknown field")
		}
	}
	return spec, warnings, nil
}

func decodeError(err error) *Error {
	if e, ok := err.(*json.UnmarshalTypeError); ok && e.Field != "" { //nolint:errorlint // never wrapped
		return InvalidField(e.Field, "want %s, got %s", e.Type, e.Value)
	}
	return Errorf(Invalid, "providerSpec.value: %s", strings.TrimPrefix(err.Error(), "json: "))
}

// KindOf returns a providerSpec's kind. The original runs one cloud per cluster
// and never looks, so a misspelt kind counts as the cloud's that it begins with,
// and without one the field that sizes the instance tells.
func KindOf(raw json.RawMessage) string {
	var head struct {
		Kind         string          `json:"kind"`
		InstanceType json.RawMessage `json:"instanceType"`
		VMSize       json.RawMessage `json:"vmSize"`
		MachineType  json.RawMessage `json:"machineType"`
	}
	if json.Unmarshal(raw, &head) != nil {
		return ""
	}
	meant := func(cloud string, sizing json.RawMessage) bool {
		return strings.HasPrefix(strings.ToLower(head.Kind), cloud) || head.Kind == "" && sizing != nil
	}
	switch {
	case meant("aws", head.InstanceType):
		return "AWSMachineProviderConfig"
	case meant("azure", head.VMSize):
		return "AzureMachineProviderSpec"
	case meant("gcp", head.MachineType):
		return "GCPMachineProviderSpec"
	}
	return head.Kind
}

// SpecField returns the value at a dotted path in a providerSpec, or nil. Like Decode, it ignores case.
func SpecField(providerSpec json.RawMessage, path string) json.RawMessage {
	value := providerSpec
	for name := range strings.SplitSeq(path, ".") {
		var fields map[string]json.RawMessage
		if json.Unmarshal(value, &fields) != nil {
			return nil
		}
		value = nil
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if strings.EqualFold(key, name) {
				value = fields[key]
			}
		}
	}
	return value
}

// Read is Decode with findings. After an error the value is incomplete, and
// checking it further would blame fields that are right.
func Read[T any](raw json.RawMessage) (*T, Findings) {
	value, warnings, err := Decode[T](raw)
	var found Findings
	if err != nil {
		path, message, _ := strings.Cut(err.Error(), ": ")
		found.Add(SeverityError, path, "%s", message)
	}
	for _, warning := range warnings {
		found.Add(SeverityWarning, strings.TrimSuffix(warning, ": "+UnknownField), UnknownField)
	}
	return value, found
}
