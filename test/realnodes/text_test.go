//go:build linux

package realnodes

import (
	"os"
	"strings"
	"testing"
)

// replace replaces every occurrence of old in a text from the docs or the examples, which must have one.
func replace(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("%q is no longer in:\n%s", old, text)
	}
	return strings.ReplaceAll(text, old, replacement)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}
