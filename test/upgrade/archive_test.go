package upgrade

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"testing"
)

// stored are the files of a sandbox's directory that a fixture holds.
var stored = []string{"sandbox.json", "clouds.json", "etcd/member/snap/*", "etcd/member/wal/*.wal"}

// pack writes a fixture from the directory of a sandbox that has stopped.
func pack(t *testing.T, dir, fixture string) {
	t.Helper()
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, pattern := range stored {
		names, err := fs.Glob(os.DirFS(dir), pattern)
		must(t, err)
		for _, name := range names {
			content, err := os.ReadFile(filepath.Join(dir, name))
			must(t, err)
			if bytes.Contains(content, []byte(dir)) {
				t.Fatalf("%s names the directory that it was written in", path.Base(name))
			}
			file, err := archive.Create(name)
			must(t, err)
			_, err = file.Write(content)
			must(t, err)
		}
	}
	must(t, archive.Close())
	must(t, os.WriteFile(fixture, packed.Bytes(), 0o600))
}

// unpack returns a new directory with a fixture's files.
func unpack(t *testing.T, fixture string) string {
	t.Helper()
	archive, err := zip.OpenReader(fixture)
	must(t, err)
	defer func() { _ = archive.Close() }()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, archive))
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
