package cloud

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestReadKeepsPathAndMessageApart(t *testing.T) {
	type spec struct {
		Size int `json:"size"`
	}
	type finding struct {
		severity      Severity
		path, message string
	}
	same := func(got Finding, want finding) bool { return finding{got.Severity, got.Path, got.Message} == want }
	for raw, want := range map[string][]finding{
		`{"size": 1}`:   nil,
		`{"Size": 1}`:   {{SeverityWarning, "providerSpec.value.Size", UnknownField}},
		`{"a: b": 1}`:   {{SeverityWarning, "providerSpec.value.a: b", UnknownField}},
		`{"size": "1"}`: {{SeverityError, "providerSpec.value.size", "want int, got string"}},
		`{`:             {{SeverityError, "providerSpec.value", "unexpected end of JSON input"}},
	} {
		if _, got := Read[spec](json.RawMessage(raw)); !slices.EqualFunc(got, want, same) {
			t.Errorf("%s: got %+v, want %+v", raw, got, want)
		}
	}
}
