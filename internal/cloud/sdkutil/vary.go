package sdkutil

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/muster/muster/internal/cloud"
)

// Edit applies changes to m.ProviderSpec, for a provider's Vary. It returns an error if admission would
// refuse the result for a problem that the spec did not have before.
func Edit(a cloud.Admitter, m cloud.Machine, changes cloud.Defaults) (json.RawMessage, error) {
	if len(changes) == 0 {
		return m.ProviderSpec, nil
	}
	before := a.Review(cloud.Candidate{Machine: m})
	m.ProviderSpec = changes.Apply(m.ProviderSpec)
	introduced := slices.DeleteFunc(a.Review(cloud.Candidate{Machine: m}), func(f cloud.Finding) bool {
		return slices.Contains(before, f)
	})
	if err := introduced.Err(); err != nil {
		return nil, err
	}
	return m.ProviderSpec, nil
}

// Canonical returns the result of a provider's Canonical for a spec that it has decoded and normalised.
func Canonical[T any](spec T) string {
	text, _ := json.Marshal(spec) // The spec was decoded from JSON.
	return string(text)
}

// CanonicalUnreadable returns the result of a provider's Canonical for a spec that does not decode.
// The text ignores only layout and the order of keys.
func CanonicalUnreadable(raw json.RawMessage) string {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var tree any
	_ = decoder.Decode(&tree) // What is not JSON at all counts as null.
	return "unreadable " + Canonical(tree)
}

// Unordered normalises a list in which order and duplicates mean nothing. It returns the distinct
// items, sorted.
func Unordered[T any](list []T) []T {
	byText := map[string]T{}
	for _, item := range list {
		byText[Canonical(item)] = item
	}
	var sorted []T
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		sorted = append(sorted, byText[text])
	}
	return sorted
}
