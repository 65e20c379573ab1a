package cloud

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	sigsjson "sigs.k8s.io/json"
)

// Read decodes a providerSpec as the original does, ignoring the case of keys and the apiVersion.
//
// The findings are either one error, or a warning for each key that is not spelt exactly like a field.
// After an error the value has only the fields that could be read. It should not be validated then,
// because that would report correct fields as missing.
func Read[T any](raw json.RawMessage) (*T, Findings) {
	value := new(T)
	if err := json.Unmarshal(raw, value); err != nil {
		return value, decodeFailure(err)
	}
	strict, err := sigsjson.UnmarshalStrict(raw, new(T), sigsjson.DisallowUnknownFields)
	if err != nil {
		return value, decodeFailure(err)
	}
	var found Findings
	for _, e := range strict {
		if unknown, ok := e.(sigsjson.FieldError); ok { //nolint:errorlint // never wrapped
			found.Warn(unknown.FieldPath(), UnknownField)
		}
	}
	return value, found
}

func decodeFailure(err error) (found Findings) {
	// The original shows all that it could decode, which would bury the explanation.
	var noValue field.OmitValueType
	if e, ok := err.(*json.UnmarshalTypeError); ok && e.Field != "" { //nolint:errorlint // never wrapped
		found.Refuse(e.Field, "want %s, got %s", e.Type, e.Value).AsInvalid(noValue).At(SpecPath)
	} else {
		found.Add(SeverityError, SpecPath, "%s", strings.TrimPrefix(err.Error(), "json: ")).AsInvalid(noValue)
	}
	return found
}

// SpecField returns the value at a dotted path in a providerSpec, or nil. Like Read, it ignores case.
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
