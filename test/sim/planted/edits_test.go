package planted_test

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// An edit replaces the first match of a pattern at a site.
//
// In a pattern, $name stands for an identifier and $$name for any code: as little as will
// do, or at the end of the pattern all that is left. Layout does not matter. What they
// matched is $name in this and the bug's later replacements, and $0 is the whole match.
type edit struct {
	site, pattern, replacement string
	// inCondition narrows the site to its condition.
	inCondition bool
}

func replace(site, pattern, replacement string) edit {
	return edit{site: site, pattern: pattern, replacement: replacement}
}

// read changes nothing. It finds names for the edits that follow.
func read(site, pattern string) edit { return replace(site, pattern, "$0") }

func remove(site string) edit { return replace(site, "$$_", "") }

// never and always keep the condition, so that its variables are still used.
func never(site string) edit  { return condition(site, "false && ($0)") }
func always(site string) edit { return condition(site, "true || ($0)") }

func condition(site, replacement string) edit {
	return edit{site: site, pattern: "$$_", replacement: replacement, inCondition: true}
}

var (
	patternToken = regexp.MustCompile(`\$\$?\w+|\w+|\S`)
	reference    = regexp.MustCompile(`\$\w+`)
)

func (e edit) regexp() *regexp.Regexp {
	tokens := patternToken.FindAllString(e.pattern, -1)
	for n, token := range tokens {
		group := "(?P<" + strings.TrimLeft(token, "$") + ">"
		switch {
		case strings.HasPrefix(token, "$$") && n == len(tokens)-1:
			tokens[n] = group + ".+)"
		case strings.HasPrefix(token, "$$"):
			tokens[n] = group + ".+?)"
		case strings.HasPrefix(token, "$"):
			tokens[n] = group + `\b\w+\b)`
		case token == ")":
			tokens[n] = `,?\s*\)`
		default:
			tokens[n] = regexp.QuoteMeta(token)
		}
	}
	return regexp.MustCompile("(?s)" + strings.Join(tokens, `\s*`))
}

// sources returns the files that the bug edits, by path.
func (b bug) sources(t *testing.T, sites map[string]site) map[string]string {
	t.Helper()
	type change struct {
		span
		path, text string
	}
	var changes []change
	names, sources := map[string]string{}, map[string]string{}
	for _, e := range b.edits {
		s, ok := sites[e.site]
		if !ok {
			t.Fatalf("the product has no %s%s", marker, e.site)
		}
		within := s.code
		if e.inCondition {
			within = s.condition
		}
		code, pattern := s.source[within.from:within.to], e.regexp()
		match := pattern.FindStringSubmatchIndex(code)
		if match == nil {
			t.Fatalf("%s: the code at %s no longer has the shape %q:\n%s", s.path, e.site, e.pattern, code)
		}
		for n, name := range pattern.SubexpNames() {
			names["$"+cmp.Or(name, "0")] = code[match[2*n]:match[2*n+1]]
		}
		text := reference.ReplaceAllStringFunc(e.replacement, func(name string) string {
			return cmp.Or(names[name], name)
		})
		if text != names["$0"] {
			changes = append(changes, change{span{within.from + match[0], within.from + match[1]}, s.path, text})
			sources[s.path] = s.source
		}
	}
	if len(changes) == 0 {
		t.Fatal("the bug changes nothing")
	}
	// Going from the end of a file keeps the other changes' offsets true.
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(b.from, a.from) })
	for _, c := range changes {
		sources[c.path] = sources[c.path][:c.from] + c.text + sources[c.path][c.to:]
	}
	return sources
}
