package lint

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/mapi/spelling"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// maxMove is how many levels, out and then in, a field is thought to have strayed.
const maxMove = 5

// suggest guesses what an unknown field was meant to be. A slip of one letter is
// likelier than a wrong place, and a wrong place likelier than a worse slip.
func (c *checker) suggest(field yamlfile.Value) string {
	enclosing := c.enclosing
	if c.fieldNames == nil {
		c.fieldNames = map[string]bool{}
		enclosing[0].schema.addNames(c.fieldNames)
	}
	name, slips := spelling.Nearest(field.Key, slices.Sorted(maps.Keys(enclosing[len(enclosing)-1].schema.Properties)))
	if (slips > 1 || name == "") && c.fieldNames[field.Key] {
		if path := rightPlace(field, enclosing); path != "" {
			return "; did you mean to put it at " + path + "?"
		}
	}
	if name == "" {
		return ""
	}
	return "; did you mean " + name + "?"
}

// addNames adds the names of the schema's fields, at every depth.
func (s *schema) addNames(names map[string]bool) {
	if s.Items != nil {
		s.Items.addNames(names)
	}
	for name, field := range s.Properties {
		names[name] = true
		field.addNames(names)
	}
}

// spelling returns the field that differs from key only in case, or "".
func (s *schema) spelling(key string) string {
	for name := range s.Properties {
		if strings.EqualFold(name, key) {
			return name
		}
	}
	return ""
}

// rightPlace returns the nearest path at which the field, with its value, would be known.
func rightPlace(field yamlfile.Value, enclosing []frame) string {
	for move := 1; move <= maxMove; move++ {
		for out := range min(move+1, len(enclosing)) {
			if path := enclosing[len(enclosing)-1-out].find(field, move-out); path != "" {
				return path
			}
		}
	}
	return ""
}

// find looks for the field exactly that many levels down.
func (f frame) find(field yamlfile.Value, levels int) string {
	if f.schema.Items != nil {
		return frame{f.schema.Items, f.path + "[]"}.find(field, levels)
	}
	if levels == 0 {
		if s := f.schema.Properties[field.Key]; s != nil && s.allows(field.Type) {
			return yamlfile.FieldPath(f.path, field.Key)
		}
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(f.schema.Properties)) {
		// Nothing reads the metadata of a providerSpec.
		if name == "metadata" && f.schema.foldsCase {
			continue
		}
		if path := (frame{f.schema.Properties[name], yamlfile.FieldPath(f.path, name)}).find(field,
			levels-1); path != "" {
			return path
		}
	}
	return ""
}
