package cloud

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"strconv"
	"strings"
)

// decodeTree decodes JSON without a type, so that no field is lost and no number is rounded.
func decodeTree(raw []byte) (root any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&root) // The document has been decoded once already, or is empty.
	return root
}

// SameJSON reports whether two documents differ at most in layout and key order.
func SameJSON(a, b []byte) bool {
	return bytes.Equal(a, b) || reflect.DeepEqual(decodeTree(a), decodeTree(b))
}

// setAt returns node with the value at path. It creates the objects and lists on the way.
func setAt(node any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if index, err := strconv.Atoi(path[0]); err == nil {
		list, _ := node.([]any)
		for len(list) <= index {
			list = append(list, nil)
		}
		list[index] = setAt(list[index], path[1:], value)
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
	fields[key] = setAt(fields[key], path[1:], value)
	return fields
}

// spelledAs returns the key under which an object has a field. Providers ignore the case of keys. If a
// field is spelt in two ways, they obey the key that sorts last.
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
