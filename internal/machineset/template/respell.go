package template

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// respell returns a providerSpec that launches the same as want, and is spelt like have wherever that allows. So each
// difference that is left between the two is one that counts.
//
// It tries have's values in want, and keeps those that leave the canonical form as it is. Comparing two canonical forms
// would be simpler, but those have values that nobody wrote, and lists in another order.
func respell(want, have json.RawMessage, canonical func(json.RawMessage) string) json.RawMessage {
	root, model := decodeTree(want), decodeTree(have)
	form := canonical(encodeTree(root))
	keepsForm := func(candidate tree) bool { return canonical(encodeTree(candidate)) == form }
	// One edit can allow another, as when spot instances can be asked for by either of two fields.
	for range maxRespellings {
		before := root
		if root = respellTree(root, model, keepsForm); sameTree(root, before) {
			break
		}
	}
	return encodeTree(root)
}

// maxRespellings is more rounds than any chain of fields needs whose defaults depend on each other.
const maxRespellings = 5

// respellTree changes neither tree. allowed reports whether a value may take want's place in the providerSpec.
func respellTree(want, have tree, allowed func(tree) bool) tree {
	if sameTree(want, have) || allowed(have) {
		return have
	}
	wantFields, wantIsObject := want.(map[string]tree)
	haveFields, haveIsObject := have.(map[string]tree)
	wantItems, wantIsList := want.([]tree)
	haveItems, haveIsList := have.([]tree)
	switch {
	case wantIsObject, want == nil && haveIsObject && allowed(map[string]tree{}):
		return respellObject(wantFields, haveFields, allowed)
	case wantIsList, want == nil && haveIsList && allowed([]tree{}):
		return respellList(wantItems, haveItems, allowed)
	}
	return want
}

func respellObject(want, have map[string]tree, allowed func(tree) bool) tree {
	with := func(key string, value tree) map[string]tree {
		edited := map[string]tree{}
		maps.Copy(edited, want)
		if edited[key] = value; value == nil {
			delete(edited, key)
		}
		return edited
	}
	// Providers ignore the case of a field's name, but not of a tag's.
	for _, key := range keysOf(want, nil) {
		for _, other := range keysOf(have, nil) {
			if have[key] == nil && want[other] == nil && strings.EqualFold(key, other) {
				renamed := with(other, want[key])
				if delete(renamed, key); allowed(renamed) {
					want = renamed
				}
			}
		}
	}
	for _, key := range keysOf(want, have) {
		want = with(key, respellTree(want[key], have[key], func(value tree) bool { return allowed(with(key, value)) }))
	}
	return want
}

func respellList(want, have []tree, allowed func(tree) bool) tree {
	try := func(candidate []tree) {
		if allowed(candidate) {
			want = candidate
		}
	}
	// An item that is spelt in two ways must be recognised before items are paired by their order.
	for _, item := range have {
		isItem := func(other tree) bool { return sameTree(item, other) }
		for w := 0; w < len(want) && !slices.ContainsFunc(want, isItem); w++ {
			if !slices.ContainsFunc(have, func(other tree) bool { return sameTree(want[w], other) }) {
				try(withItem(want, w, item))
			}
		}
	}
	for w, pairs := len(want)-1, pairItems(have, want); w >= 0; w-- {
		if !slices.Contains(pairs, w) {
			try(slices.Delete(slices.Clone(want), w, w+1))
		}
	}
	for h, w := range pairItems(have, want) {
		if w == unpaired {
			try(append(slices.Clone(want), have[h]))
		}
	}
	if pairs := pairItems(have, want); !inOrder(pairs) {
		try(reordered(want, pairs))
	}
	models := make([]tree, len(want))
	for h, w := range pairItems(have, want) {
		if w != unpaired {
			models[w] = have[h]
		}
	}
	want = append([]tree{}, want...)
	for w, model := range models {
		want[w] = respellTree(want[w], model, func(item tree) bool {
			return item != nil && allowed(withItem(want, w, item))
		})
	}
	return want
}

func withItem(list []tree, n int, item tree) []tree {
	return slices.Replace(slices.Clone(list), n, n+1, item)
}

// reordered returns the paired items in the order of their counterparts, and then the others.
func reordered(want []tree, pairs []int) (items []tree) {
	for _, w := range pairs {
		if w != unpaired {
			items = append(items, want[w])
		}
	}
	for w, item := range want {
		if !slices.Contains(pairs, w) {
			items = append(items, item)
		}
	}
	return items
}
