package cloud

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"strconv"
	"strings"
)

// tree decodes JSON without a type, so that no field is lost and no number is rounded.
func tree(raw []byte) (root any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&root) // It has been read once already, or is empty.
	return root
}

// SameJSON reports whether two documents differ at most in layout and key order.
func SameJSON(a, b []byte) bool { return bytes.Equal(a, b) || reflect.DeepEqual(tree(a), tree(b)) }

// set returns node with the value at path, creating what leads there.
func set(node any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if index, err := strconv.Atoi(path[0]); err == nil {
		list, _ := node.([]any)
		for len(list) <= index {
			list = append(list, nil)
		}
		list[index] = set(list[index], path[1:], value)
		return list
	}
	fields, _ := node.(map[string]any)
	if fields == nil {
		fields = map[string]any{}
	}
	if len(path) == 1 && value == nil {
		maps.DeleteFunc(fields, func(key string, _ any) bool { return strings.EqualFold(key, path[0]) })
		return fields
	}
	key := spelledAs(fields, path[0])
	fields[key] = set(fields[key], path[1:], value)
	return fields
}

// spelledAs returns the key that stands for a field. Providers ignore the case of
// keys, and of two spellings they obey the one that sorts last.
func spelledAs(fields map[string]any, field string) string {
	var last string
	for key := range fields {
		if strings.EqualFold(key, field) {
			last = max(last, key)
		}
	}
	if last == "" {
		return field
	}
	return last
}
