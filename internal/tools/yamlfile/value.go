package yamlfile

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/mapi/conditions"
)

// Type is a JSON type.
type Type uint8

// The types of a Value.
const (
	Null Type = iota
	Bool
	Number
	String
	List
	Map
)

func (t Type) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "a list", "an object"}[t]
}

// A Value is a JSON value with its line number. The zero Value is null, and also represents an absent field.
type Value struct {
	Type Type
	// Line is the line of the value's key, or of the value itself if it has no key.
	Line int32
	// Key is the value's name in the enclosing Map.
	Key string
	// Text is a String's content, or the JSON for a Bool or a Number.
	Text string
	// Children are a List's items or a Map's fields, in the file's order. A YAML alias shares
	// this slice with its anchor, so the slice must not be changed.
	Children []Value
}

// Field returns the field of that name. As in kubectl, the last of several duplicates wins.
func (v Value) Field(key string) Value {
	if v.Type == Map {
		for _, child := range slices.Backward(v.Children) {
			if child.Key == key {
				return child
			}
		}
	}
	return Value{}
}

// findString returns the first string with that text, at any depth.
func (v Value) findString(text string) Value {
	for _, child := range v.Children {
		if found := child.findString(text); found.Type == String {
			return found
		}
	}
	if v.Type == String && v.Text == text {
		return v
	}
	return Value{}
}

// FieldPath returns the path of a field below another.
func FieldPath(parent, key string) string {
	switch {
	case key == "" || strings.ContainsAny(key, "./[] "):
		return parent + "[" + key + "]"
	case parent == "":
		return key
	}
	return parent + "." + key
}

// ItemPath returns the path of a list's nth item.
func ItemPath(list string, n int) string { return list + "[" + strconv.Itoa(n) + "]" }

// JSON returns the value as JSON.
func (v Value) JSON() []byte { return v.appendJSON(nil) }

func (v Value) appendJSON(out []byte) []byte {
	switch v.Type {
	case Null:
		return append(out, "null"...)
	case String:
		return appendString(out, v.Text)
	case List:
		return append(v.appendChildren(append(out, '[')), ']')
	case Map:
		return append(v.appendChildren(append(out, '{')), '}')
	}
	return append(out, v.Text...)
}

func (v Value) appendChildren(out []byte) []byte {
	for n, child := range v.Children {
		if n > 0 {
			out = append(out, ',')
		}
		if v.Type == Map {
			out = append(appendString(out, child.Key), ':')
		}
		out = child.appendJSON(out)
	}
	return out
}

func appendString(out []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // A string always encodes.
	return append(out, quoted...)
}

// A Duplicate is a key that appears more than once in a Map.
type Duplicate struct {
	Path string
	// Line is where the key is repeated, and First is where the key first appears.
	Line, First int
}

// maxDuplicates bounds the duplicates that are reported, because each one carries a copy of its whole path.
const maxDuplicates = 100

// Duplicates returns the first maxDuplicates duplicate keys, at any depth.
func (v Value) Duplicates() []Duplicate {
	found := v.ownDuplicates()
	for n, child := range v.Children {
		if len(found) >= maxDuplicates {
			break
		}
		for _, d := range child.Duplicates() {
			step := FieldPath("", conditions.Clip(child.Key))
			if v.Type == List {
				step = ItemPath("", n)
			}
			if d.Path[0] != '[' {
				step += "."
			}
			d.Path = conditions.Clip(step + d.Path)
			found = append(found, d)
		}
	}
	return found[:min(len(found), maxDuplicates)]
}

// ownDuplicates returns the duplicates among a Map's own keys, without those of nested Maps.
func (v Value) ownDuplicates() []Duplicate {
	if v.Type != Map || len(v.Children) < 2 {
		return nil
	}
	var found []Duplicate
	first := map[string]int32{}
	for _, child := range v.Children {
		if len(found) == maxDuplicates {
			break
		}
		if line, seen := first[child.Key]; seen {
			found = append(found, Duplicate{FieldPath("", child.Key), int(child.Line), int(line)})
		} else {
			first[child.Key] = child.Line
		}
	}
	return found
}
