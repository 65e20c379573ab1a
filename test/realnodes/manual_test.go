//go:build linux

package realnodes

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A page is the code on one page of the docs. The tests run that code, so a page cannot go out of date unnoticed.
type page struct {
	name string
	// blocks are the fenced blocks, and spans the code within sentences.
	blocks, spans []string
	used          map[string]bool
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^( *)```\\w+\n(.*?)^ *```$")
	codeSpan    = regexp.MustCompile("`([^`\n]+)`")
)

func readPage(t *testing.T, name string) *page {
	t.Helper()
	text := readFile(t, filepath.Join("../../docs", name))
	p := &page{name: name, used: map[string]bool{}}
	for _, match := range fencedBlock.FindAllStringSubmatch(text, -1) {
		indent := regexp.MustCompile("(?m)^" + match[1])
		p.blocks = append(p.blocks, indent.ReplaceAllString(match[2], ""))
	}
	for _, match := range codeSpan.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
		p.spans = append(p.spans, match[1])
	}
	return p
}

// code returns the first block, or else the first span, that contains some words.
func (p *page) code(t *testing.T, words string) string {
	t.Helper()
	for _, code := range slices.Concat(p.blocks, p.spans) {
		if strings.Contains(code, words) {
			p.used[code] = true
			return code
		}
	}
	t.Fatalf("%s has no code with %q", p.name, words)
	return ""
}

func (p *page) requireEveryBlockUsed(t *testing.T) {
	t.Helper()
	for _, block := range p.blocks {
		if !p.used[block] {
			t.Errorf("%s has a block that the test does not run:\n%s", p.name, block)
		}
	}
}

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
