package lint

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/spelling"
	"github.com/muster/muster/internal/tools/yamlfile"
)

var valueTypes = map[string]yamlfile.Type{
	"object": yamlfile.Map, "array": yamlfile.List, "string": yamlfile.String, "boolean": yamlfile.Bool,
	"integer": yamlfile.Number,
}

// allowsType reports whether a schema takes a value of that JSON type. Null is the same as an absent value.
func allowsType(s schema.Structural, t yamlfile.Type) bool {
	if s.XIntOrString {
		return t == yamlfile.Null || t == yamlfile.Number || t == yamlfile.String
	}
	want, hasType := valueTypes[s.Type]
	return !hasType || t == want || t == yamlfile.Null
}

// typeAdvice says that a value has the wrong type and, for the usual YAML mistakes, how to correct it.
func typeAdvice(s schema.Structural, v yamlfile.Value) string {
	want := valueTypes[s.Type]
	problem := fmt.Sprintf("want %s, got %s", want, v.Type)
	wantsUnquoted := want == yamlfile.Number || want == yamlfile.Bool
	switch {
	case s.XIntOrString:
		return "want a number or a string, got " + v.Type.String()
	case want == yamlfile.String && v.Text != "":
		return problem + "; put it in quotes"
	case want == yamlfile.List && allowsType(*s.Items, v.Type):
		return problem + `; start each item with "- "`
	case wantsUnquoted && v.Type == yamlfile.String:
		return problem + ", " + strconv.Quote(v.Text)
	}
	return problem
}

func joinValues(values []any) string {
	texts := make([]string, len(values))
	for n, value := range values {
		texts[n] = fmt.Sprint(value)
	}
	return strings.Join(texts, ", ")
}

// exportedField is a field that older clients wrote, as null, into every metadata that they exported.
const exportedField = "creationTimestamp"

// IgnoredField starts the warning about a field that its schema does not have.
const IgnoredField = cloud.UnknownField + ", which has no effect"

// reportUnknown reports a field that the schema of the enclosing object does not have.
func (c *checker) reportUnknown(field yamlfile.Value, object *position) {
	if field.Key == exportedField && field.Type == yamlfile.Null {
		return
	}
	path := yamlfile.FieldPath(object.path, field.Key)
	names := slices.Sorted(maps.Keys(object.schema.Properties))
	// The fields of a providerSpec are decoded without regard to case.
	n := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, field.Key) })
	if n >= 0 && object.inProviderSpec() {
		c.warn(path, "is read as %s; spell it that way", names[n])
		c.checkValue(field, object.field(field.Key, object.schema.Properties[names[n]]))
		return
	}
	c.warn(path, "%s%s", IgnoredField, c.suggest(field, object, names))
}

func (p *position) inProviderSpec() bool { return strings.Contains(p.path, cloud.SpecPath) }

// suggest guesses what an unknown field was meant to be, given the names that its object knows. A typo of one
// letter is likelier than wrong indentation, and wrong indentation is likelier than a worse typo.
func (c *checker) suggest(field yamlfile.Value, object *position, names []string) string {
	name, typos := spelling.Nearest(field.Key, names)
	likelyTypo := name != "" && typos <= 1
	if !likelyTypo && c.fieldNames()[field.Key] {
		if path := nearestPlace(field, object); path != "" {
			return "; did you mean to put it at " + path + "?"
		}
	}
	if name == "" {
		return ""
	}
	return "; did you mean " + name + "?"
}

// fieldNames returns the names of a schema's fields, at every depth.
func fieldNames(s schema.Structural) map[string]bool {
	names := map[string]bool{}
	visitor := schema.Visitor{Structural: func(s *schema.Structural) (changed bool) {
		for name := range s.Properties {
			names[name] = true
		}
		return false
	}}
	visitor.Visit(&s)
	return names
}

// maxMove is how many levels, outwards and then inwards, a field may be from the place that is suggested for it.
const maxMove = 5

// nearestPlace returns the nearest path at which the schema has the field and allows its type, or "".
func nearestPlace(field yamlfile.Value, object *position) string {
	for move := 1; move <= maxMove; move++ {
		from := object
		for inwards := move; inwards >= 0 && from != nil; inwards-- {
			if path := from.find(field, inwards); path != "" {
				return path
			}
			from = from.parent
		}
	}
	return ""
}

// find returns a path for the field exactly that many levels below p, or "".
func (p *position) find(field yamlfile.Value, levels int) string {
	if p.schema.Items != nil {
		item := position{path: p.path + "[]", schema: *p.schema.Items}
		return item.find(field, levels)
	}
	if levels == 0 {
		if s, known := p.schema.Properties[field.Key]; known && allowsType(s, field.Type) {
			return yamlfile.FieldPath(p.path, field.Key)
		}
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(p.schema.Properties)) {
		// Nothing reads the metadata of a providerSpec.
		if name == "metadata" && p.inProviderSpec() {
			continue
		}
		child := p.field(name, p.schema.Properties[name])
		if path := child.find(field, levels-1); path != "" {
			return path
		}
	}
	return ""
}
