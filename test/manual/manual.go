// Package manual reads the code on a page of the docs. Tests run that code, so a page cannot go out of date unnoticed.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

// A Page is the code on one page.
type Page struct {
	name string
	// blocks are the fenced blocks, and spans the code within sentences.
	blocks, spans []string
	used          map[string]bool
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^( *)```\\w+\n(.*?)^ *```$")
	codeSpan    = regexp.MustCompile("`([^`\n]+)`")
)

// Read reads a page by its path under docs.
func Read(t *testing.T, name string) *Page {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	text := string(content)
	p := &Page{name: name, used: map[string]bool{}}
	for _, match := range fencedBlock.FindAllStringSubmatch(text, -1) {
		indent := regexp.MustCompile("(?m)^" + match[1])
		p.blocks = append(p.blocks, indent.ReplaceAllString(match[2], ""))
	}
	for _, match := range codeSpan.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
		p.spans = append(p.spans, match[1])
	}
	return p
}

// Code returns the first block, or else the first span, that contains some words.
func (p *Page) Code(t *testing.T, words string) string {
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

// RequireEveryBlockUsed fails for each block that Code has not returned.
func (p *Page) RequireEveryBlockUsed(t *testing.T) {
	t.Helper()
	for _, block := range p.blocks {
		if !p.used[block] {
			t.Errorf("%s has a block that the test does not run:\n%s", p.name, block)
		}
	}
}
