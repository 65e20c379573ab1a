package lint

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// exportedField stands, as null, in every metadata that older clients exported.
const exportedField = "creationTimestamp"

// A checker collects the findings about one object.
type checker struct {
	found cloud.Findings
	// mistyped says that some value is of the wrong type.
	mistyped bool
	// enclosing are the objects around the value in hand, outermost first.
	enclosing []frame
	// fieldNames spare the search for the right place of a key that has none.
	fieldNames map[string]bool
}

type frame struct {
	schema *schema
	path   string
}

func (c *checker) refuse(path, format string, args ...any) {
	c.found.Add(cloud.SeverityError, path, format, args...)
}

func (c *checker) warn(path, format string, args ...any) {
	c.found.Add(cloud.SeverityWarning, path, format, args...)
}

var valueTypes = map[string]yamlfile.Type{
	"object": yamlfile.Map, "array": yamlfile.List, "string": yamlfile.String, "boolean": yamlfile.Bool,
	"integer": yamlfile.Number,
}

// allows reports whether a value is of the schema's type. Null is as good as absent.
func (s *schema) allows(t yamlfile.Type) bool {
	if s.IntOrString {
		return t == yamlfile.Null || t == yamlfile.Number || t == yamlfile.String
	}
	want, typed := valueTypes[s.Type]
	return !typed || t == want || t == yamlfile.Null
}

func (c *checker) walk(v yamlfile.Value, s *schema, path string) {
	switch {
	case !s.allows(v.Type):
		c.wrongType(v, s, path)
	case s.Type == "" && !s.IntOrString:
	case v.Type == yamlfile.Map:
		c.walkObject(v, s, path)
	case v.Type == yamlfile.List:
		c.walkList(v, s, path)
	case v.Type == yamlfile.String:
		c.checkString(v.Text, s, path)
	case v.Type == yamlfile.Number:
		c.checkInteger(v.Text, s, path)
	}
}

func (c *checker) wrongType(v yamlfile.Value, s *schema, path string) {
	c.mistyped = true
	want, advice := valueTypes[s.Type].String(), ""
	switch {
	case s.IntOrString:
		want = "a number or a string"
	case s.Type == "string" && v.Text != "":
		advice = "; put it in quotes"
	case s.Type == "array" && s.Items.allows(v.Type):
		advice = `; start each item with "- "`
	case v.Type == yamlfile.String && (s.Type == "integer" || s.Type == "boolean"):
		advice = ", " + strconv.Quote(v.Text)
	}
	c.refuse(path, "want %s, got %s%s", want, v.Type, advice)
}

func (c *checker) walkObject(v yamlfile.Value, s *schema, path string) {
	c.enclosing = append(c.enclosing, frame{s, path})
	defer func() { c.enclosing = c.enclosing[:len(c.enclosing)-1] }()
	for _, name := range s.Required {
		if v.Field(name).Type == yamlfile.Null {
			c.refuse(yamlfile.FieldPath(path, name), "is required")
		}
	}
	for _, field := range v.Children {
		fieldPath := yamlfile.FieldPath(path, field.Key)
		switch known := cmp.Or(s.Properties[field.Key], s.Values); {
		case s.Values != nil && field.Type == yamlfile.Null:
			c.warn(fieldPath, `has no value, so it may be dropped; write "" for an empty one`)
		case known != nil:
			c.walk(field, known, fieldPath)
		case field.Key == exportedField && field.Type == yamlfile.Null:
		case s.Properties != nil:
			c.unknownField(field, s, fieldPath)
		}
	}
}

func (c *checker) unknownField(field yamlfile.Value, s *schema, path string) {
	if name := s.spelling(field.Key); name != "" && s.foldsCase {
		c.warn(path, "is read as %s; spell it that way", name)
		c.walk(field, s.Properties[name], path)
		return
	}
	c.warn(path, "%s, which has no effect%s", cloud.UnknownField, c.suggest(field))
}

func (c *checker) walkList(v yamlfile.Value, s *schema, path string) {
	if len(v.Children) < s.MinItems {
		c.refuse(path, "has %d items, and needs at least %d", len(v.Children), s.MinItems)
	}
	seen := map[string]bool{}
	for n, item := range v.Children {
		itemPath := yamlfile.ItemPath(path, n)
		if item.Type == yamlfile.Null {
			c.refuse(itemPath, "is an empty item")
		}
		c.walk(item, s.Items, itemPath)
		// No list in the CRDs has a compound key.
		if len(s.ListKeys) == 1 {
			key := item.Field(s.ListKeys[0]).Text
			if seen[key] && key != "" {
				c.refuse(yamlfile.FieldPath(itemPath, s.ListKeys[0]), "%q is used by an earlier item", key)
			}
			seen[key] = true
		}
	}
}

func (c *checker) checkString(text string, s *schema, path string) {
	switch length := utf8.RuneCountInString(text); {
	case s.Enum != nil && !slices.Contains(s.Enum, text):
		c.refuse(path, "%q is not one of %s", text, strings.Join(s.Enum, ", "))
	case length < s.MinLength:
		c.refuse(path, "has %d characters, and needs at least %d", length, s.MinLength)
	case s.MaxLength > 0 && length > s.MaxLength:
		c.refuse(path, "has %d characters, and may have at most %d", length, s.MaxLength)
	case s.Pattern != nil && !s.Pattern.MatchString(text):
		c.refuse(path, "%q does not match %s", text, s.Pattern)
	case s.Format == "date-time":
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			c.mistyped = true
			c.refuse(path, "%q is not a time such as 2006-01-02T15:04:05Z", text)
		}
	}
}

func (c *checker) checkInteger(text string, s *schema, path string) {
	bits := 64
	if s.Format == "int32" || s.IntOrString {
		bits = 32
	}
	if _, err := strconv.ParseInt(text, 10, bits); err != nil {
		c.mistyped = true
		c.refuse(path, "want a whole number of %d bits, got %s", bits, text)
	}
}
