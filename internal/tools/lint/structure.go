package lint

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/muster/muster/internal/tools/yamlfile"
)

// A position is a place in an object, with the schema that applies there.
type position struct {
	path   string
	schema schema.Structural
	// parent is the nearest enclosing object, or nil at the top.
	parent *position
}

func (p *position) field(key string, s schema.Structural) position {
	return position{yamlfile.FieldPath(p.path, key), s, p}
}

// checkStructure checks an object with the libraries that the API server uses for a custom resource. It calls
// kube-openapi's validator directly, because the API server's wrapper around that validator links CEL.
func (c *checker) checkStructure(object yamlfile.Value, root schema.Structural) {
	stored, _ := c.checkValue(object, position{schema: root}).(map[string]any)
	duplicates := listtype.ValidateListSetsAndMaps(nil, &root, stored)
	// The library visits fields in no fixed order.
	slices.SortFunc(duplicates, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	for _, err := range duplicates {
		if keys, ok := err.BadValue.(map[string]any); ok {
			for name, value := range keys {
				c.refuse(yamlfile.FieldPath(err.Field, name), "%q is used by an earlier item", value)
			}
		} else if !c.mistyped {
			c.refuse(err.Field, "%s", err.ErrorBody())
		}
	}
}

// checkValue checks a value and everything in it. It returns the value as the API server would store it.
//
// The libraries are given one value at a time. Given a whole object, they report paths that are ambiguous when a
// key contains a dot, and the validator takes quadratic time in the number of errors.
func (c *checker) checkValue(v yamlfile.Value, at position) (stored any) {
	if !allowsType(at.schema, v.Type) {
		c.mistyped = true
		c.refuse(at.path, "%s", typeAdvice(at.schema, v))
		return v.Text
	}
	switch v.Type {
	case yamlfile.Null:
		return nil
	case yamlfile.Map:
		stored = c.checkFields(v, at)
	case yamlfile.List:
		stored = c.checkItems(v, at)
	case yamlfile.String:
		stored = v.Text
	case yamlfile.Bool:
		stored = v.Text == "true"
	case yamlfile.Number:
		stored = json.Number(v.Text)
		if at.schema.XIntOrString {
			// The API server would store a larger number, but no controller could decode the object.
			at.schema = typed("integer", "int32")
		}
	}
	for _, err := range validateOne(stored, at.schema) {
		c.reportInvalid(v, at, err)
	}
	return stored
}

// validateOne validates a value without its children.
func validateOne(value any, s schema.Structural) []error {
	// Most fields have only a type, and building a validator for each of them would slow a large file by half.
	if s.ValueValidation == nil || reflect.ValueOf(s.ValueValidation).Elem().IsZero() {
		return nil
	}
	s.Properties, s.AdditionalProperties, s.Items = nil, nil, nil
	return validate.NewSchemaValidator(s.ToKubeOpenAPI(), nil, "", strfmt.Default).Validate(value).Errors
}

func (c *checker) checkFields(object yamlfile.Value, at position) map[string]any {
	kept := map[string]any{}
	for _, v := range object.Children {
		kept[v.Key] = nil
	}
	pruning.Prune(kept, &at.schema, false)
	for _, v := range object.Children {
		if _, known := kept[v.Key]; !known {
			c.reportUnknown(v, &at)
		} else if s, described := at.schema.Properties[v.Key]; described {
			kept[v.Key] = c.checkValue(v, at.field(v.Key, s))
		} else if entries := at.schema.AdditionalProperties; entries != nil {
			entry := at.field(v.Key, *entries.Structural)
			if v.Type == yamlfile.Null {
				c.warn(entry.path, `has no value, so it may be dropped; write "" for an empty one`)
			}
			kept[v.Key] = c.checkValue(v, entry)
		}
	}
	// The API server drops null fields before it validates.
	maps.DeleteFunc(kept, func(_ string, value any) bool { return value == nil })
	return kept
}

func (c *checker) checkItems(list yamlfile.Value, at position) []any {
	items := make([]any, len(list.Children))
	if at.schema.Items == nil {
		return items
	}
	for n, v := range list.Children {
		item := position{yamlfile.ItemPath(at.path, n), *at.schema.Items, at.parent}
		if v.Type == yamlfile.Null {
			c.refuse(item.path, "is an empty item")
		}
		items[n] = c.checkValue(v, item)
	}
	return items
}

// durationPattern is that of v1alpha1.Duration.
const durationPattern = `^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$`

// reportInvalid rewords an error of the validator. The validator's own words serve where they are clear.
func (c *checker) reportInvalid(v yamlfile.Value, at position, err error) {
	invalid, hasCode := err.(*openapierrors.Validation) //nolint:errorlint // The validator never wraps its errors.
	if !hasCode {
		// The validator gives no code for a number that does not fit its type.
		invalid = openapierrors.InvalidTypeName(at.schema.Type)
	}
	rules := at.schema.ValueValidation
	switch code := invalid.Code(); {
	case code == openapierrors.RequiredFailCode:
		c.refuse(at.path+invalid.Name, "is required")
	case code == openapierrors.EnumFailCode:
		c.refuse(at.path, "%q is not one of %s", v.Text, joinValues(invalid.Values))
	case code == openapierrors.PatternFailCode && rules.Pattern == durationPattern:
		c.refuse(at.path, "%q is not a length of time in whole d, h, m and s, such as 30d or 1h30m", v.Text)
	case code == openapierrors.PatternFailCode:
		c.refuse(at.path, "%q does not match %s", v.Text, rules.Pattern)
	case code == openapierrors.InvalidTypeCode && at.schema.Type == "integer":
		c.mistyped = true
		c.refuse(at.path, "want a whole number of %s bits, got %s", strings.TrimPrefix(rules.Format, "int"), v.Text)
	case code == openapierrors.InvalidTypeCode && rules.Format == "date-time":
		c.mistyped = true
		c.refuse(at.path, "%q is not a time such as 2006-01-02T15:04:05Z", v.Text)
	default:
		c.refuse(at.path, "%s", strings.TrimPrefix(err.Error(), " in body "))
	}
}
