package template

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
)

// A tree is decoded JSON. It has no Go type, because a providerSpec is compared as its author spelt it.
// A field that is absent is nil, like one that is null.
type tree = any

func decodeTree(raw json.RawMessage) (root tree) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&root) // What is not JSON counts as null.
	return root
}

func encodeTree(root tree) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(root) // The tree was decoded from JSON.
	return bytes.TrimSpace(text.Bytes())
}

func sameTree(a, b tree) bool { return reflect.DeepEqual(a, b) }

// nameKeys are the fields that identify an item in the clouds' lists, such as a tag or a disk.
var nameKeys = []string{"name", "key", "deviceName", "nameSuffix"}

// itemName returns what identifies an item of a list, as in "name=team", or "".
func itemName(item tree) string {
	fields, _ := item.(map[string]tree)
	for _, key := range nameKeys {
		if name, _ := fields[key].(string); name != "" {
			return key + "=" + name
		}
	}
	return ""
}

// unpaired stands for an item that the other list lacks.
const unpaired = -1

// pairItems returns, for each item of have, the index of its counterpart in want. Equal items are paired first, then
// those with one name, and then those without a name, in order.
func pairItems(have, want []tree) []int {
	pairs := slices.Repeat([]int{unpaired}, len(have))
	taken := make([]bool, len(want))
	for _, belong := range []func(a, b tree) bool{
		sameTree,
		func(a, b tree) bool { return itemName(a) == itemName(b) },
	} {
		for h := range have {
			for w := 0; w < len(want) && pairs[h] == unpaired; w++ {
				if !taken[w] && belong(have[h], want[w]) {
					pairs[h], taken[w] = w, true
				}
			}
		}
	}
	return pairs
}

// inOrder reports whether paired items have the same order in both lists.
func inOrder(pairs []int) bool {
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(pairs), func(w int) bool { return w == unpaired }))
}
