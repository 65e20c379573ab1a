//go:build linux

package realnodes

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A disk is the folder that a host has as its root.
type disk string

// usrLinks are the folders of the root that Debian keeps in /usr.
var usrLinks = map[string]string{"bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib64"}

// blankDisk returns a disk that boots, but has no container image.
func blankDisk(t *testing.T) disk {
	t.Helper()
	d := disk(filepath.Join(scratch, "blank"))
	must(t, os.CopyFS(string(d), os.DirFS("testdata/host")))
	for _, dir := range []string{"root", "tmp", "var/log"} {
		must(t, os.MkdirAll(d.path(dir), 0o755))
	}
	must(t, symlinkAll(string(d), usrLinks))
	must(t, os.Symlink("/run", d.path("var/run")))
	for name, value := range kubeletSysctls {
		must(t, d.write(map[string]string{"etc/sysctl/" + name: value}))
	}
	return d
}

func (d disk) path(name string) string { return filepath.Join(string(d), name) }

// write writes files, given by their paths on the disk.
func (d disk) write(files map[string]string) error {
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(d.path(name)), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(d.path(name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// clone copies the disk. The copy shares the files that no host changes, so it takes little time and memory.
func (d disk) clone(name string) (disk, error) {
	copied := disk(filepath.Join(scratch, name))
	return copied, fs.WalkDir(os.DirFS(string(d)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return syscall.Mkdir(copied.path(path), uint32(info.Mode().Perm()))
		case !entry.Type().IsRegular() || neverChanges(path):
			return os.Link(d.path(path), copied.path(path))
		}
		content, err := os.ReadFile(d.path(path))
		if err != nil {
			return err
		}
		return os.WriteFile(copied.path(path), content, info.Mode())
	})
}

// neverChanges reports whether a file is a program, or part of a container image.
func neverChanges(path string) bool {
	return strings.HasPrefix(path, "opt/bin/") || strings.Contains(path, "/blobs/") ||
		strings.Contains(path, "/snapshots/")
}

func symlinkAll(root string, links map[string]string) error {
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			return err
		}
	}
	return nil
}

// tails returns the last lines of each file on the disk that matches a pattern.
func (d disk) tails(lines int, pattern string) string {
	var text strings.Builder
	paths, _ := filepath.Glob(d.path(pattern))
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		all := strings.SplitAfter(string(content), "\n")
		fmt.Fprintf(&text, "--- %s\n%s", strings.TrimPrefix(path, scratch+"/"),
			strings.Join(all[max(0, len(all)-lines):], ""))
	}
	return text.String()
}
