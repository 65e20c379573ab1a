package planted_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const marker = "//plant:"

// A span is a range of bytes in a file.
type span struct{ from, to int }

// A site is the code below a marker.
type site struct {
	path, source string
	// code includes the comma after a list element.
	code span
	// condition is that of an if or a case, or the one result of a return. It is empty for other code.
	condition span
}

// findSites returns the product's sites by name.
func findSites(t *testing.T, root string) map[string]site {
	t.Helper()
	sites := map[string]site{}
	must(t, filepath.WalkDir(filepath.Join(root, "internal"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		source, err := os.ReadFile(path)
		if err != nil || !strings.Contains(string(source), marker) {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.ParseComments)
		if err != nil {
			return err
		}
		for _, group := range file.Comments {
			for _, comment := range group.List {
				name, marked := strings.CutPrefix(comment.Text, marker)
				if !marked {
					continue
				}
				if other, taken := sites[name]; taken {
					t.Errorf("the site %s is in %s and in %s", name, other.path, path)
				}
				sites[name] = siteAfter(file, group.End(), path, string(source))
			}
		}
		return nil
	}))
	return sites
}

// siteAfter takes the outermost node that starts first after a position.
func siteAfter(file *ast.File, after token.Pos, path, source string) site {
	var found ast.Node
	for n := range ast.Preorder(file) {
		if n.Pos() >= after && (found == nil || n.Pos() < found.Pos()) {
			found = n
		}
	}
	spanOf := func(n ast.Node) span { return span{int(n.Pos() - file.FileStart), int(n.End() - file.FileStart)} }
	s := site{path: path, source: source, code: spanOf(found)}
	if source[s.code.to] == ',' {
		s.code.to++
	}
	switch n := found.(type) {
	case *ast.IfStmt:
		s.condition = spanOf(n.Cond)
	case *ast.CaseClause:
		s.condition = spanOf(n.List[0])
	case *ast.ReturnStmt:
		s.condition = spanOf(n.Results[0])
	}
	return s
}
