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

// Misspelt returns an error for each unknown key that seems to be a misspelt field, if a default would
// silently be used in that field's place. It considers every default that any cluster could give, so
// the answer is the same offline and does not depend on which Secrets exist.
func (ps Providers) Misspelt(a Admitter, c Candidate) Findings {
	var typeFields []string
	for _, p := range ps {
		typeFields = append(typeFields, p.Traits().Fields.InstanceType)
	}
	return keyFinder{instanceTypeFields: typeFields}.misspelt(a, c)
}

// A keyFinder finds the unknown keys in a providerSpec, and the fields that they resemble.
type keyFinder struct {
	// instanceTypeFields has each cloud's name for the instance type. Users carry these names from one
	// cloud's providerSpec to another's.
	instanceTypeFields []string
}

func (f keyFinder) misspelt(a Admitter, c Candidate) (found Findings) {
	schema := a.Schema()
	root := decodeTree(c.ProviderSpec)
	keys := f.unknownKeys(root, schema.Type, nil)
	if len(keys) == 0 || !schema.decodes(c.ProviderSpec) {
		return nil
	}
	c.ClusterID = cmp.Or(c.ClusterID, "cluster")
	c.Expects = func(string) bool { return true }
	defaults := a.Defaults(c)
	defaulted := defaultedFields(defaults, schema.Implied, root)
	meantDefaulted := func(key unknownKey) bool { return defaulted[strings.Join(key.meant, ".")] }

	groups := groupByMeantField(keys, defaulted)
	for _, field := range slices.Sorted(maps.Keys(groups)) {
		group := groups[field]
		if !slices.ContainsFunc(group, meantDefaulted) && !changesDefaults(a, c, defaults, group) {
			continue
		}
		for _, key := range group {
			found.Refuse(fieldPath(key.path), "%s; did you mean %s? A default would be used in its place",
				UnknownField, fieldPath(key.meant))
		}
	}
	return found
}

// groupByMeantField groups keys by the field that they resemble, ignoring list indexes. The work done
// for the groups is then bounded by the size of the schema, however many keys there are.
func groupByMeantField(keys []unknownKey, defaulted fieldSet) map[string][]unknownKey {
	groups := map[string][]unknownKey{}
	defaultedByName := defaulted.byName()
	for _, key := range keys {
		if key.meant == nil {
			// The key may be spelt correctly, but be at the wrong depth.
			key.meant = defaultedByName[strings.ToLower(key.path[len(key.path)-1])]
		}
		if key.meant != nil {
			field := strings.Join(slices.DeleteFunc(slices.Clone(key.meant), isIndex), ".")
			groups[field] = append(groups[field], key)
		}
	}
	return groups
}

// An unknownKey is a key that the providerSpec's type does not have.
type unknownKey struct {
	path []string
	// meant is the path of the empty field that the key resembles, or nil.
	meant []string
	value any
}

// unknownKeys returns the unknown keys at and below a node. The node has type t and is at path.
func (f keyFinder) unknownKeys(node any, t reflect.Type, path []string) (keys []unknownKey) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	below := func(step string) []string { return append(slices.Clip(path), step) }
	if list, ok := node.([]any); ok && t.Kind() == reflect.Slice {
		for n, item := range list {
			keys = append(keys, f.unknownKeys(item, t.Elem(), below(strconv.Itoa(n)))...)
		}
	}
	object, ok := node.(map[string]any)
	if !ok || t.Kind() != reflect.Struct {
		return keys
	}
	fields := FieldsOf(t)
	names := slices.Sorted(maps.Keys(fields))
	given := map[string]bool{}
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(object)) {
		n := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
		if n < 0 {
			unknown = append(unknown, key)
		} else if !isEmpty(object[key]) && names[n] != "metadata" {
			given[names[n]] = true
			keys = append(keys, f.unknownKeys(object[key], fields[names[n]], below(names[n]))...)
		}
	}
	for _, key := range unknown {
		switch name := f.resembled(key, names); {
		case name == "":
			keys = append(keys, unknownKey{path: below(key), value: object[key]})
		case !given[name]:
			keys = append(keys, unknownKey{path: below(key), meant: below(name), value: object[key]})
		}
	}
	return keys
}

// resembled returns the name that key was probably meant to be, or "".
func (f keyFinder) resembled(key string, names []string) string {
	if name, _ := spelling.Nearest(key, names); name != "" {
		return name
	}
	own := slices.IndexFunc(names, func(name string) bool { return slices.Contains(f.instanceTypeFields, name) })
	if other, _ := spelling.Nearest(key, f.instanceTypeFields); other != "" && own >= 0 {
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

// A fieldSet is a set of dotted paths.
type fieldSet map[string]bool

// defaultedFields returns the fields that would get a value which the spec does not give, together
// with the objects and lists that contain them.
func defaultedFields(defaults Defaults, implied []string, root any) fieldSet {
	defaulted := fieldSet{}
	add := func(path string) {
		for steps := strings.Split(path, "."); len(steps) > 0; steps = steps[:len(steps)-1] {
			defaulted[strings.Join(steps, ".")] = true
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
	return defaulted
}

// byName maps a field's name, in lower case, to the first path that ends in that name. It leaves out
// names such as "type", which are too common to identify a field.
func (defaulted fieldSet) byName() map[string][]string {
	fields := map[string][]string{}
	for _, path := range slices.Sorted(maps.Keys(defaulted)) {
		steps := strings.Split(path, ".")
		name := strings.ToLower(steps[len(steps)-1])
		if fields[name] == nil && !isIndex(name) &&
			!slices.Contains([]string{"name", "namespace", "type", "version"}, name) {
			fields[name] = steps
		}
	}
	return fields
}

// changesDefaults reports whether some default would not be given if the keys were spelt correctly.
// That can happen because one field's value can decide another field's default.
func changesDefaults(a Admitter, c Candidate, defaults Defaults, keys []unknownKey) bool {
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
