package template

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/mapi/redact"
)

const providerSpecPath = "providerSpec"

// A node is a part of a providerSpec, with its copy in which secrets are hidden. The value is compared, and only the
// copy is shown.
type node struct{ value, shown tree }

func (n node) field(key string) node {
	value, _ := n.value.(map[string]tree)
	shown, _ := n.shown.(map[string]tree)
	return node{value[key], shown[key]}
}

// item returns the zero node if the list has no such item.
func (n node) item(index int) node {
	value, _ := n.value.([]tree)
	shown, _ := n.shown.([]tree)
	if index < 0 || index >= len(value) {
		return node{}
	}
	return node{value[index], shown[index]}
}

// diffTrees returns the fields in which two providerSpecs are spelt differently.
func diffTrees(have, want json.RawMessage, redactor redact.Redactor) []Field {
	root := func(raw json.RawMessage) node { return node{decodeTree(raw), redactor.Tree(decodeTree(raw))} }
	return diffNodes(providerSpecPath, root(have), root(want))
}

func diffNodes(path string, have, want node) (fields []Field) {
	if sameTree(have.value, want.value) {
		return nil
	}
	haveFields, haveIsObject := have.value.(map[string]tree)
	wantFields, wantIsObject := want.value.(map[string]tree)
	haveItems, haveIsList := have.value.([]tree)
	wantItems, wantIsList := want.value.([]tree)
	absent := have.value == nil
	switch {
	case wantIsObject && haveIsObject, wantIsObject && absent:
		for _, key := range keysOf(haveFields, wantFields) {
			fields = append(fields, diffNodes(fieldPath(path, key), have.field(key), want.field(key))...)
		}
		if haveIsObject {
			return fields
		}
	case wantIsList && haveIsList, wantIsList && absent:
		fields = diffLists(path, have, want, pairItems(haveItems, wantItems), len(wantItems))
		if haveIsList {
			return fields
		}
	}
	if len(fields) == 0 {
		return []Field{changed(path, have, want)}
	}
	return fields
}

func diffLists(path string, have, want node, pairs []int, wanted int) (fields []Field) {
	itemPath := func(list node, index int) string {
		return path + "[" + cmp.Or(itemName(list.item(index).shown), strconv.Itoa(index)) + "]"
	}
	if !inOrder(pairs) {
		// The order counts, or respell would have changed it.
		return []Field{changed(path, have, want)}
	}
	for h, w := range pairs {
		fields = append(fields, diffNodes(itemPath(have, h), have.item(h), want.item(w))...)
	}
	for w := range wanted {
		if !slices.Contains(pairs, w) {
			fields = append(fields, changed(itemPath(want, w), node{}, want.item(w)))
		}
	}
	return fields
}

func fieldPath(parent, key string) string {
	if key == "" || strings.ContainsAny(key, "./[] ") {
		return parent + "[" + key + "]"
	}
	return parent + "." + key
}

func changed(path string, have, want node) Field {
	return Field{path, showValue(have.shown), showValue(want.shown)}
}

func showValue(value tree) string {
	if value == nil {
		return ""
	}
	text, _ := value.(string)
	if text == "" {
		text = string(encodeTree(value))
	}
	return shorten(text, maxValueShown)
}
