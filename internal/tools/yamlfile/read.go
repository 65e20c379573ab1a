package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/tools/report"
)

// Stdin is the path that means standard input.
const Stdin = "-"

// Read yields the objects in files, in folders and on standard input. A file that
// fails yields one error in place of its objects, and reading can go on. Errors
// are safe to print on a terminal.
func Read(paths []string, stdin io.Reader) iter.Seq2[Object, error] { return read(paths, stdin, false) }

// ReadEveryKind is Read, but also yields the objects of a folder's unrelated files, as far as those parse.
func ReadEveryKind(paths []string, stdin io.Reader) iter.Seq2[Object, error] {
	return read(paths, stdin, true)
}

func read(paths []string, stdin io.Reader, everyKind bool) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		emit := func(objects []Object, err error) bool {
			if err != nil {
				return yield(Object{}, err)
			}
			for _, o := range objects {
				if !yield(o, nil) {
					return false
				}
			}
			return true
		}
		for _, path := range paths {
			var more bool
			if path == Stdin {
				f := file{name: "<stdin>"}
				more = emit(f.read(stdin, 0))
			} else if info, err := os.Stat(path); err == nil && info.IsDir() {
				more = readFolder(path, everyKind, emit)
			} else {
				f := file{name: path}
				more = emit(f.open())
			}
			if !more {
				return
			}
		}
	}
}

// readFolder emits the objects of each file below root that mentions a Machine API type or a Node. It stops, and
// returns false, as soon as emit returns false.
func readFolder(root string, everyKind bool, emit func([]Object, error) bool) (more bool) {
	found := false
	more = true
	// The callback emits every error, so WalkDir has none to return.
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		f := file{name: filepath.Join(root, name), inFolder: true, everyKind: everyKind}
		var objects []Object
		switch {
		case err != nil:
			err = unreadable(f.name, err)
		case name != "." && strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case !strings.HasPrefix(entry.Name(), ".") && isManifest(f.name):
			objects, err = f.open()
		}
		found = found || f.relevant || err != nil
		more = emit(objects, err)
		if !more {
			return fs.SkipAll
		}
		return nil
	})
	if !found {
		err := errors.New("no .yaml, .yml or .json file in it holds Machine API objects or Nodes")
		return emit(nil, unreadable(root, err))
	}
	return more
}

// isManifest reports whether a path in a folder should be opened. A path that cannot be examined counts, so that
// opening it reports the reason.
func isManifest(path string) bool {
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular()
}

func (f *file) open() ([]Object, error) {
	in, err := os.Open(f.name)
	if err != nil {
		return nil, unreadable(f.name, err)
	}
	defer func() { _ = in.Close() }()
	info, err := in.Stat()
	if err != nil {
		return nil, unreadable(f.name, err)
	}
	return f.read(in, info.Size())
}

// read parses a stream. size is the stream's length if that is known, and 0 for a pipe.
func (f *file) read(in io.Reader, size int64) ([]Object, error) {
	if size > MaxBytes {
		return nil, f.withFileName(tooLarge())
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(in, MaxBytes+1)); err != nil {
		return nil, unreadable(f.name, err)
	}
	if data.Len() > MaxBytes {
		return nil, f.withFileName(tooLarge())
	}
	return f.parse(data.Bytes())
}

// These are two expressions, not one, because the search is fast only for an expression that begins with a literal.
var (
	relevantAPI  = regexp.MustCompile(`apiVersion["']?\s*:\s*["']?machine\.openshift\.io\\?/`)
	relevantKind = regexp.MustCompile(
		`kind["']?\s*:\s*["']?(Machine(Set|SetPolicy|DisruptionBudget|HealthCheck)?|Node)(List)?\b`,
	)
)

// mentionsRelevantType reports whether a file names a Machine API type or a Node. The search ignores NUL bytes,
// so that a manifest in an encoding that decode cannot read is refused, and is not skipped as unrelated.
func mentionsRelevantType(text []byte) bool {
	if bytes.IndexByte(text, 0) >= 0 {
		text = bytes.ReplaceAll(text, []byte{0}, nil)
	}
	return relevantAPI.Match(text) || relevantKind.Match(text)
}

func isRelevant(apiVersion, kind string) bool {
	return strings.HasPrefix(apiVersion, machinev1.GroupName+"/") || relevantKind.MatchString("kind:"+kind)
}

func unreadable(path string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("read %s: %w", report.Printable(path), err)
}
