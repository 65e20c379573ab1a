package boundaries_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

// A sourceFile is a Go file, with its path in the module.
type sourceFile struct {
	*ast.File
	path  string
	files *token.FileSet
}

func (f sourceFile) at(n ast.Node) token.Position { return f.files.Position(n.Pos()) }

func (f sourceFile) ships() bool {
	return under(module+f.path, ours("cmd", "internal")...) && !strings.HasSuffix(f.path, "_test.go")
}

// parseModule reads every Go file. That also keeps "go test" from reusing a stale result for
// this package, because its cache does not see what "go list" reads.
func parseModule(t *testing.T) (parsed []sourceFile) {
	t.Helper()
	root, files := testenv.Root(t), token.NewFileSet()
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		switch skipped := hidden || entry.Name() == "testdata"; {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		file, err := parser.ParseFile(files, filepath.Join(root, name), nil,
			parser.ParseComments|parser.SkipObjectResolution)
		parsed = append(parsed, sourceFile{file, name, files})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestEveryPackageHasADocComment(t *testing.T) {
	documented := map[string]bool{}
	for _, f := range parseModule(t) {
		dir := path.Dir(f.path)
		documented[dir] = documented[dir] || f.Doc.Text() != ""
	}
	for dir, ok := range documented {
		if !ok {
			t.Errorf("%s has no doc comment to say what it is for", dir)
		}
	}
}

func TestTheArchitecturePageMapsEveryFolder(t *testing.T) {
	const page = "docs/contributing/architecture.md"
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), page))
	if err != nil {
		t.Fatal(err)
	}
	unmapped := map[string]bool{}
	for _, f := range parseModule(t) {
		dir, inside := strings.CutPrefix(path.Dir(f.path), "internal/")
		if inside && !strings.HasPrefix(dir, "sandbox/") && !strings.Contains(string(text), "`"+dir+"`") {
			unmapped[dir] = true
		}
	}
	for dir := range unmapped {
		t.Errorf("%s does not say what belongs in `%s`", page, dir)
	}
}

func TestEveryControllerHasRulesBesideIt(t *testing.T) {
	internal := os.DirFS(filepath.Join(testenv.Root(t), "internal"))
	dirs, err := fs.Glob(internal, "*/controller")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("found no controller: %v", err)
	}
	for _, dir := range dirs {
		if _, err := fs.Stat(internal, path.Join(path.Dir(dir), "rules")); err != nil {
			t.Error(err)
		}
	}
}

func TestOnlyACloudsPackageNamesThatCloud(t *testing.T) {
	names := []string{`"aws"`, `"azure"`, `"gcp"`, `"gce"`}
	for _, f := range parseModule(t) {
		if !f.ships() || under(module+f.path, slices.Concat(providers, sandbox)...) {
			continue
		}
		for n := range ast.Preorder(f.File) {
			if literal, ok := n.(*ast.BasicLit); ok && slices.Contains(names, strings.ToLower(literal.Value)) {
				t.Errorf("%s: a fact about %s belongs in its cloud.Traits", f.at(n), literal.Value)
			}
		}
	}
}

func TestNoConditionMixesAndWithOr(t *testing.T) {
	for _, f := range parseModule(t) {
		if !f.ships() {
			continue
		}
		for n := range ast.Preorder(f.File) {
			outer := logical(n)
			if outer == nil {
				continue
			}
			for _, inner := range []*ast.BinaryExpr{logical(outer.X), logical(outer.Y)} {
				if inner != nil && inner.Op != outer.Op {
					t.Errorf("%s: give the %s part of this condition a name", f.at(inner), inner.Op)
				}
			}
		}
	}
}

// logical returns the && or || expression that n is, under any parentheses and negations, or nil.
func logical(n ast.Node) *ast.BinaryExpr {
	switch e := n.(type) {
	case *ast.ParenExpr:
		return logical(e.X)
	case *ast.UnaryExpr:
		return logical(e.X)
	case *ast.BinaryExpr:
		if e.Op == token.LAND || e.Op == token.LOR {
			return e
		}
	}
	return nil
}
