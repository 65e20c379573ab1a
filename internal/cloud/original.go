package cloud

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Programs match on the field path and the kind of error with which the original's webhooks refuse an object. The
// methods in this file record both on a finding, and Muster's webhooks then answer with them. Each method does nothing
// on nil, so that it can follow a check that may have found nothing.

// AsRequired records that the original reports "Required value".
func (f *Finding) AsRequired() *Finding { return f.as(field.ErrorTypeRequired, nil) }

// AsForbidden records that the original reports "Forbidden".
func (f *Finding) AsForbidden() *Finding { return f.as(field.ErrorTypeForbidden, nil) }

// AsInvalid records that the original reports "Invalid value", and shows that value.
func (f *Finding) AsInvalid(value any) *Finding { return f.as(field.ErrorTypeInvalid, value) }

// AsUnsupported records that the original reports "Unsupported value", and shows that value.
func (f *Finding) AsUnsupported(value string) *Finding {
	return f.as(field.ErrorTypeNotSupported, value)
}

// AsTooMany records that the original reports "Too many", and shows that count.
func (f *Finding) AsTooMany(count int) *Finding { return f.as(field.ErrorTypeTooMany, count) }

// originalRoot stands for SpecPath in most of the original's paths, in a MachineSet as in a Machine.
const originalRoot = "providerSpec."

func (f *Finding) as(kind field.ErrorType, value any) *Finding {
	if f == nil {
		return nil
	}
	f.Original = &field.Error{Type: kind, Field: f.Path, BadValue: value, Detail: f.Message}
	if below, ok := strings.CutPrefix(f.Path, SpecPath+"."); ok {
		f.Original.Field = originalRoot + below
	}
	if kind == field.ErrorTypeRequired {
		// The kind says this much already.
		rest := strings.TrimPrefix(strings.TrimPrefix(f.Message, "is required"), "required")
		f.Original.Detail = strings.TrimLeft(rest, ",: ")
	}
	return f
}

// At follows one of the As methods, where the original names another path than the field's own. The
// explanation then begins with the field that it is about.
func (f *Finding) At(path string) {
	if f == nil {
		return
	}
	f.Original.Field = path
	f.Original.Detail = strings.TrimPrefix(f.Path, SpecPath+".") + ": " + f.Message
}

// Unreadable reports whether the finding is that the providerSpec is missing or cannot be decoded.
func (f Finding) Unreadable() bool { return f.Original != nil && f.Original.Field == SpecPath }
