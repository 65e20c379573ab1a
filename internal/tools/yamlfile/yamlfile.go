// Package yamlfile reads Kubernetes objects from users' files, for the lint, audit and convert commands. A file
// may be YAML or JSON, in UTF-8 or in UTF-16 with a byte-order mark, and may contain several objects or lists.
//
// Each of these forms gives the same objects, or an Error that names the cause and the line. Every Value keeps its
// line number, so that a finding about a field can point into the file.
//
// Start with Read in read.go, which opens files and folders. parse.go then turns one file into Objects.
package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	sigsjson "sigs.k8s.io/json"

	"github.com/muster/muster/internal/tools/report"
)

// An Object is one Kubernetes object in a file.
type Object struct {
	Value
	File string
	// APIVersion and Kind are the object's own, or else those that the enclosing list implies.
	APIVersion, Kind string
}

// GroupKind returns the object's API group and kind.
func (o Object) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind()
}

// Name returns metadata.name.
func (o Object) Name() string { return o.Field("metadata").Field("name").Text }

// Decode fills an API type as the API server would, dropping unknown fields. Decode refuses a misspelt
// kind or group. It also refuses a duplicate key, because the author could have meant either value.
func (o Object) Decode(into any) error {
	fail := func(line int, problem string) error {
		return &Error{File: o.File, Line: line, Message: fmt.Sprintf("%s %s: %s", o.Kind, o.Name(), problem)}
	}
	if err := o.CheckSize(); err != nil {
		return err
	}
	intended := schema.GroupKind{Group: machinev1.GroupName, Kind: o.IntendedKind()}
	if intended.Kind != "" && o.GroupKind() != intended {
		return fail(o.LineOf("kind"), fmt.Sprintf("there is no kind %q in %q; did you mean %s in %s?",
			o.Kind, o.APIVersion, intended.Kind, machinev1.GroupVersion))
	}
	if duplicates := o.Duplicates(); len(duplicates) > 0 {
		d := duplicates[0]
		return fail(d.Line, fmt.Sprintf("%s: duplicate key, first set on line %d", d.Path, d.First))
	}
	err := sigsjson.UnmarshalCaseSensitivePreserveInts(o.JSON(), into)
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		path := strings.ReplaceAll(e.Field, "ObjectMeta.", "")
		return fail(o.LineOf(path), fmt.Sprintf("%s: want %s, got %s", path, e.Type, e.Value))
	}
	if e, ok := errors.AsType[*time.ParseError](err); ok {
		bad := o.findString(e.Value)
		return fail(int(bad.Line), fmt.Sprintf("%s: %q is not a time such as 2006-01-02T15:04:05Z", bad.Key, e.Value))
	}
	return fail(int(o.Line), err.Error())
}

// An Error is a mistake in a file's content. A failure to open or read a file is an ordinary error.
type Error struct {
	File string
	// Line is 0 when the whole file is at fault.
	Line    int
	Message string
}

// Error returns a message that is safe to print on a terminal.
func (e *Error) Error() string { return report.Printable(Position(e.File, e.Line) + ": " + e.Message) }

// Position returns "file:line", or the file alone for line 0.
func Position(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...)}
}
