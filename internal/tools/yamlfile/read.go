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

// Stdin is the name that stands for standard input.
const Stdin = "-"

// Read yields the objects in files, in folders and on standard input. A file that
// fails yields one error in place of its objects, and reading can go on. Errors
// are safe to print on a terminal.
func Read(paths []string, stdin io.Reader) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		emit := func(objects []Object, err error) bool {
			if err != nil {
				return yield(Object{}, err)
			}
			return !slices.ContainsFunc(objects, func(o Object) bool { return !yield(o, nil) })
		}
		for _, path := range paths {
			var more bool
			if path == Stdin {
				f := file{name: "<stdin>"}
				more = emit(f.read(stdin, 0))
			} else if info, err := os.Stat(path); err == nil && info.IsDir() {
				more = readFolder(path, emit)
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

// readFolder emits each file below root that bears on Machines, until emit
// returns false.
func readFolder(root string, emit func([]Object, error) bool) (more bool) {
	found, more := false, true
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error { // errors are emitted
		f := file{name: filepath.Join(root, name), inFolder: true}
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
		if more = emit(objects, err); !more {
			return fs.SkipAll
		}
		return nil
	})
	if !found {
		return emit(nil,
			unreadable(root, errors.New("no .yaml, .yml or .json file in it holds Machine API objects or Nodes")))
	}
	return more
}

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

// read takes the size that is known beforehand, which is 0 for a pipe.
func (f *file) read(in io.Reader, size int64) ([]Object, error) {
	if size > MaxBytes {
		return nil, f.blame(tooLarge())
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(in, MaxBytes+1)); err != nil {
		return nil, unreadable(f.name, err)
	}
	if data.Len() > MaxBytes {
		return nil, f.blame(tooLarge())
	}
	return f.parse(data.Bytes())
}

// Each begins with a literal, which keeps the search fast.
var (
	relevantAPI  = regexp.MustCompile(`apiVersion["']?\s*:\s*["']?machine\.openshift\.io\\?/`)
	relevantKind = regexp.MustCompile(
		`kind["']?\s*:\s*["']?(Machine|MachineSet|MachineSetPolicy|MachineHealthCheck|Node)(List)?\b`,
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
