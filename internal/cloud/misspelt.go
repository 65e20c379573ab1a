package cloud

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/mapi/spelling"
)

// sizeFields are the clouds' names for one thing, which users carry from cloud to cloud.
var sizeFields = []string{"instanceType", "machineType", "vmSize"}

// Misspelt returns an error for each unknown field that was meant to be one for which
// a default would stand in. It goes by every default that any cluster could give, so
// that its answer is the same offline, and whichever Secrets exist.
func Misspelt(a Admitter, c Candidate) (found Findings) {
	schema := a.Schema()
	root := tree(c.ProviderSpec)
	strays := strayKeys(root, schema.Type, nil)
	if len(strays) == 0 || !schema.decodes(c.ProviderSpec) {
		return nil
	}
	c.ClusterID, c.Expects = cmp.Or(c.ClusterID, "cluster"), func(string) bool { return true }
	defaults := a.Defaults(c)
	open := openFields(defaults, schema.Implied, root)

	// Keys are judged by the field that they resemble, which bounds the work by the schema.
	suspects, elsewhere := map[string][]stray{}, open.byName()
	for _, s := range strays {
		if s.meant == nil {
			// It may be spelt right, and stand at the wrong depth.
			s.meant = elsewhere[strings.ToLower(s.path[len(s.path)-1])]
		}
		if s.meant != nil {
			field := strings.Join(slices.DeleteFunc(slices.Clone(s.meant), isIndex), ".")
			suspects[field] = append(suspects[field], s)
		}
	}
	for _, field := range slices.Sorted(maps.Keys(suspects)) {
		group := suspects[field]
		if !slices.ContainsFunc(group, func(s stray) bool { return open[strings.Join(s.meant, ".")] }) &&
			!changesDefaults(a, c, defaults, group) {
			continue
		}
		for _, s := range group {
			found.Refuse(fieldPath(s.path), "%s; did you mean %s? A default would be used in its place", UnknownField,
				fieldPath(s.meant))
		}
	}
	return found
}

// A stray is a key that the providerSpec's type does not have.
type stray struct {
	// path leads to the key, and meant to the empty field beside it that it resembles, if any.
	path, meant []string
	value       any
}

// strayKeys returns the stray keys at and below a node of type t, which lies at path.
func strayKeys(node any, t reflect.Type, path []string) (strays []stray) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	below := func(step string) []string { return append(slices.Clip(path), step) }
	if list, ok := node.([]any); ok && t.Kind() == reflect.Slice {
		for n, item := range list {
			strays = append(strays, strayKeys(item, t.Elem(), below(strconv.Itoa(n)))...)
		}
	}
	object, ok := node.(map[string]any)
	if !ok || t.Kind() != reflect.Struct {
		return strays
	}
	fields := fieldsOf(t)
	names, given := slices.Sorted(maps.Keys(fields)), map[string]bool{}
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(object)) {
		n := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
		if n < 0 {
			unknown = append(unknown, key)
		} else if !isEmpty(object[key]) && names[n] != "metadata" {
			given[names[n]] = true
			strays = append(strays, strayKeys(object[key], fields[names[n]], below(names[n]))...)
		}
	}
	for _, key := range unknown {
		switch name := resembled(key, names); {
		case name == "":
			strays = append(strays, stray{path: below(key), value: object[key]})
		case !given[name]:
			strays = append(strays, stray{path: below(key), meant: below(name), value: object[key]})
		}
	}
	return strays
}

// resembled returns the name that key was probably meant to be, or "".
func resembled(key string, names []string) string {
	if name, _ := spelling.Nearest(key, names); name != "" {
		return name
	}
	own := slices.IndexFunc(names, func(name string) bool { return slices.Contains(sizeFields, name) })
	if other, _ := spelling.Nearest(key, sizeFields); other != "" && own >= 0 {
		return names[own]
	}
	return ""
}

func isEmpty(node any) bool {
	switch v := node.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return node == nil || node == "" || node == json.Number("0")
}

// fieldSet holds dotted paths.
type fieldSet map[string]bool

// openFields returns the fields that would get a value which the spec does not give,
// and the objects and lists on the way to them.
func openFields(defaults Defaults, implied []string, root any) fieldSet {
	open := fieldSet{}
	add := func(path string) {
		for steps := strings.Split(path, "."); len(steps) > 0; steps = steps[:len(steps)-1] {
			open[strings.Join(steps, ".")] = true
		}
	}
	for _, d := range defaults {
		add(d.Path)
	}
	for _, path := range implied {
		node := root
		for step := range strings.SplitSeq(path, ".") {
			object, _ := node.(map[string]any)
			node = object[spelledAs(object, step)]
		}
		if isEmpty(node) {
			add(path)
		}
	}
	return open
}

// byName returns the first of the fields that have each name, by that name in lower
// case. It leaves out the names that too many things have to tell one from another.
func (open fieldSet) byName() map[string][]string {
	fields := map[string][]string{}
	for _, path := range slices.Sorted(maps.Keys(open)) {
		steps := strings.Split(path, ".")
		name := strings.ToLower(steps[len(steps)-1])
		if fields[name] == nil && !isIndex(name) &&
			!slices.Contains([]string{"name", "namespace", "type", "version"}, name) {
			fields[name] = steps
		}
	}
	return fields
}

// changesDefaults reports whether some default would not be given if the keys were
// spelt right: one field can decide another's default.
func changesDefaults(a Admitter, c Candidate, defaults Defaults, keys []stray) bool {
	var respelt Defaults
	moved := fieldSet{}
	for _, s := range keys {
		if path := strings.Join(s.meant, "."); s.value != nil && !moved[path] {
			respelt.Set(path, s.value)
			moved[path] = true
		}
	}
	c.ProviderSpec = respelt.Apply(c.ProviderSpec)
	if !a.Schema().decodes(c.ProviderSpec) {
		return false
	}
	kept := fieldSet{}
	for _, d := range a.Defaults(c) {
		kept[d.Path] = true
	}
	return slices.ContainsFunc(defaults, func(d Default) bool { return !kept[d.Path] })
}

func isIndex(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil
}

// fieldPath writes a path as findings do: "disks[0].type".
func fieldPath(steps []string) string {
	var path strings.Builder
	for n, step := range steps {
		switch {
		case n == 0:
			path.WriteString(step)
		case isIndex(step):
			path.WriteString("[" + step + "]")
		default:
			path.WriteString("." + step)
		}
	}
	return path.String()
}
