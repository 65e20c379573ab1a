package planted_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// A typeChecker tells in milliseconds whether an edited package would compile.
type typeChecker struct {
	files    *token.FileSet
	importer types.Importer
	byDir    map[string]listed
}

type listed struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

func newTypeChecker(t *testing.T, root string) typeChecker {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles",
		"./test/sim")
	cmd.Dir, cmd.Stderr = root, t.Output()
	out, err := cmd.Output()
	must(t, err)
	c, exports := typeChecker{files: token.NewFileSet(), byDir: map[string]listed{}}, map[string]string{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		must(t, decoder.Decode(&p))
		c.byDir[p.Dir], exports[p.ImportPath] = p, p.Export
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	return c
}

func (c typeChecker) check(t *testing.T, sources map[string]string) {
	t.Helper()
	for edited := range sources {
		p, ok := c.byDir[filepath.Dir(edited)]
		if !ok {
			t.Fatalf("the simulation does not run %s", edited)
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			path := filepath.Join(p.Dir, name)
			source, err := os.ReadFile(path)
			must(t, err)
			if text, ok := sources[path]; ok {
				source = []byte(text)
			}
			file, err := parser.ParseFile(c.files, path, source, parser.SkipObjectResolution)
			must(t, err)
			files = append(files, file)
		}
		_, err := (&types.Config{Importer: c.importer}).Check(p.ImportPath, c.files, files, nil)
		must(t, err)
	}
}
