package report

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// constants returns the values of a package's string constants that have the named
// type, or that have none.
func constants(t *testing.T, dir, typeName string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	var values []string
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(n ast.Node) bool {
			spec, ok := n.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 {
				return true
			}
			literal, _ := spec.Values[0].(*ast.BasicLit)
			named, _ := spec.Type.(*ast.Ident)
			if literal != nil && literal.Kind == token.STRING &&
				(spec.Type == nil && typeName == "" || named != nil && named.Name == typeName) {
				value, _ := strconv.Unquote(literal.Value)
				values = append(values, value)
			}
			return false
		})
	}
	if len(values) == 0 {
		t.Fatalf("found no constants in %s", dir)
	}
	return values
}

func TestEveryReasonAndClassIsWorded(t *testing.T) {
	for _, reason := range append(constants(t, "../../mapi/conditions", ""), constants(t, "../../cloud", "Class")...) {
		if _, ok := wordings[reason]; !ok {
			t.Errorf("%s needs a headline and advice in wordings.go", reason)
		}
	}
	for reason, w := range wordings {
		advice := summarise(reason, "", epoch).finish("ns", "name", "node").Advice
		if w.headline == "" || !strings.HasSuffix(advice, ".") || strings.ContainsAny(advice, "{}") {
			t.Errorf("%s has headline %q and advice %q", reason, w.headline, advice)
		}
		if w.level != Healthy && advice == nothingToDo {
			t.Errorf("%s needs real advice", reason)
		}
	}
}

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{
		`é 名前 "it's" a\b`:    `é 名前 "it's" a\b`,
		"\x1b[2Ja\r\nb\tc\a": `\x1b[2Ja\r\nb\tc\a`,
		"\u009b\u202e\x7f":   `\u009b\u202e\x7f`,
		"\x9b\xff":           `\x9b\xff`,
	} {
		if got := Printable(in); got != want {
			t.Errorf("Printable(%q) = %q, want %q", in, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		got := Printable(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text"))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Printable(got) != got {
			t.Fatalf("got %q", got)
		}
	})
}
