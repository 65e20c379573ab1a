package conformance

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A leaf is a field that holds a value rather than more fields. Its path is JSON
// keys, with anyItem for the step into a list.
type leaf struct {
	path []string
	// probes are values of its type, as decoded JSON.
	probes []any
}

const anyItem = "[]"

func (l leaf) String() string {
	return strings.ReplaceAll(strings.Join(l.path, "."), "."+anyItem, anyItem)
}

// leavesOf walks a type as encoding/json does. Kind and apiVersion configure
// nothing, and object metadata counts as one field.
func leavesOf(t reflect.Type, path []string) []leaf {
	t = indirect(t)
	switch {
	case t == reflect.TypeFor[metav1.TypeMeta]():
		return nil
	case t.Kind() == reflect.Slice && indirect(t.Elem()).Kind() == reflect.Struct:
		return leavesOf(t.Elem(), append(slices.Clip(path), anyItem))
	}
	if probes := probesOf(t); probes != nil {
		return []leaf{{path: path, probes: probes}}
	}
	var leaves []leaf
	for field := range t.Fields() {
		switch key, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case key == "-" || !field.IsExported() && !field.Anonymous:
		case key != "":
			leaves = append(leaves, leavesOf(field.Type, append(slices.Clip(path), key))...)
		case field.Anonymous:
			leaves = append(leaves, leavesOf(field.Type, path)...)
		default:
			leaves = append(leaves, leavesOf(field.Type, append(slices.Clip(path), field.Name))...)
		}
	}
	return leaves
}

// probesOf returns nil for a struct that must be walked.
func probesOf(t reflect.Type) []any {
	switch {
	case t == reflect.TypeFor[metav1.ObjectMeta]():
		return []any{map[string]any{"name": "probe"}}
	case t == reflect.TypeFor[resource.Quantity]():
		return []any{"1", "2"}
	case t.Kind() == reflect.Struct && t.NumField() == 0:
		return []any{map[string]any{}}
	case t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return nil
	case t.Kind() == reflect.Bool:
		return []any{true, false}
	case t.ConvertibleTo(reflect.TypeFor[float64]()):
		return []any{1.0, 200.0}
	case t.Kind() == reflect.Map:
		return []any{map[string]any{"probe": "probe"}}
	case t.Kind() == reflect.Slice:
		return []any{[]any{"probe"}}
	}
	return []any{"probe"}
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// places returns the indexes of the list items that hold the leaf in a decoded
// spec. Lists within lists are entered at their first item.
func places(node any, path []string) []int {
	n := slices.Index(path, anyItem)
	if n < 0 {
		return []int{0}
	}
	list, _ := valueAt(node, path[:n], 0).([]any)
	indexes := make([]int, max(1, len(list)))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// valueAt returns the value at path, entering the first list at item.
func valueAt(node any, path []string, item int) any {
	if len(path) == 0 {
		return node
	}
	if path[0] != anyItem {
		fields, _ := node.(map[string]any)
		return valueAt(fields[path[0]], path[1:], item)
	}
	if list, _ := node.([]any); item < len(list) {
		return valueAt(list[item], path[1:], 0)
	}
	return nil
}

// withValue returns a copy of node with the value at path replaced, or removed
// when value is nil. It creates whatever lies on the way.
func withValue(node any, path []string, item int, value any) any {
	if len(path) == 0 {
		return value
	}
	if path[0] == anyItem {
		list, _ := node.([]any)
		list = append(slices.Clone(list), make([]any, max(0, item+1-len(list)))...)
		list[item] = withValue(list[item], path[1:], 0, value)
		return list
	}
	old, _ := node.(map[string]any)
	fields := map[string]any{}
	maps.Copy(fields, old)
	if fields[path[0]] = withValue(old[path[0]], path[1:], item, value); fields[path[0]] == nil {
		delete(fields, path[0])
	}
	return fields
}
