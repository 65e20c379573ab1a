// Package yamlfile reads Kubernetes objects from files as users save them: YAML
// or JSON, in any Unicode encoding, alone, in lists or in folders.
//
// Every form gives the objects that a clean file would, or an Error that names the
// cause and the line. Values keep their lines, so that a field path leads back to
// the file.
package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	sigsjson "sigs.k8s.io/json"

	"github.com/muster/muster/internal/tools/report"
)

// An Object is one Kubernetes object in a file.
type Object struct {
	Value
	File string
	// APIVersion and Kind are its own, or those that its list implies.
	APIVersion, Kind string
}

// GroupKind returns what the object is, whatever its version.
func (o Object) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind()
}

// Name returns metadata.name.
func (o Object) Name() string { return o.Field("metadata").Field("name").Text }

// Decode fills an API type as the API server would, dropping unknown fields. It
// refuses a misspelt type, and a repeated key: either value could be the one meant.
func (o Object) Decode(into any) error {
	fail := func(line int, problem string) error {
		return &Error{File: o.File, Line: line, Message: fmt.Sprintf("%s %s: %s", o.Kind, o.Name(), problem)}
	}
	if err := o.CheckSize(); err != nil {
		return err
	}
	if meant := o.Meant(); meant != "" && o.GroupKind() != (schema.GroupKind{Group: machinev1.GroupName, Kind: meant}) {
		return fail(o.LineOf("kind"), fmt.Sprintf("there is no kind %q in %q; did you mean %s in %s?", o.Kind,
			o.APIVersion, meant, machinev1.GroupVersion))
	}
	if repeated := o.Duplicates(); len(repeated) > 0 {
		d := repeated[0]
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

// An Error is a fault in what a file holds, rather than a failure to read it.
type Error struct {
	File string
	// Line is 0 when the whole file is at fault.
	Line    int
	Message string
}

// Error is safe to print on a terminal.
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

// Parse returns the objects in one file, with lists opened. Its error is an *Error.
func Parse(name string, data []byte) ([]Object, error) {
	f := file{name: name}
	return f.parse(data)
}

// A file collects objects.
type file struct {
	name string
	// inFolder says that nobody named it, so it may hold what is not an object.
	inFolder bool
	// relevant says that such a file was worth parsing.
	relevant bool
	objects  []Object
}

func (f *file) blame(err *Error) error {
	err.File = f.name
	return err
}

func (f *file) parse(data []byte) ([]Object, error) {
	if err := f.collect(data); err != nil {
		return nil, f.blame(err)
	}
	return f.objects, nil
}

func (f *file) collect(data []byte) *Error {
	wasUTF8 := utf8.Valid(data)
	text := decode(data)
	// A must-gather folder has gigabytes of unrelated files, and not all of them parse.
	if f.inFolder {
		f.relevant = mentionsRelevantType(text)
		if !f.relevant {
			return nil
		}
	}
	if err := checkValues(text); err != nil {
		return err
	}
	if err := checkText(text, wasUTF8); err != nil {
		return err
	}
	parse := parseYAML
	if isJSON(text) {
		parse = parseJSON
	}
	documents, err := parse(text)
	if err != nil {
		return err
	}
	empty := true
	for _, document := range documents {
		empty = empty && document.Type == Null
		if err := f.add(document, "", ""); err != nil {
			return err
		}
	}
	if empty && !f.inFolder {
		return errorAt(0, "the file is empty, or holds only comments")
	}
	return nil
}

// add takes a document or a list's item. The API server leaves the type out of the
// items of a typed list, so the list lends its own.
func (f *file) add(v Value, apiVersion, kind string) *Error {
	if own := v.Field("apiVersion").Text; own != "" {
		apiVersion = own
	}
	if own := v.Field("kind").Text; own != "" {
		kind = own
	}
	if repeated := v.repeatedKeys(); len(repeated) > 0 {
		return errorAt(repeated[0].Line,
			"duplicate key %s, first set on line %d; is a --- missing between two documents?",
			repeated[0].Path, repeated[0].First)
	}
	items := v.Field("items")
	switch {
	case v.Type == Null:
	case v.Type == List:
		return f.addAll(v, apiVersion, kind)
	case kind != "" && items.Type == List || strings.HasSuffix(kind, "List") && items.Type == Null && items.Line > 0:
		// As in kubectl, it is the items that make a list.
		if itemKind, typed := strings.CutSuffix(kind, "List"); typed && itemKind != "" {
			return f.addAll(items, apiVersion, itemKind)
		}
		return f.addAll(items, "", "")
	case kind == "List" || strings.HasSuffix(kind, "List") && isRelevant(apiVersion, kind):
		return errorAt(v.LineOf("items"), "a %s needs a list under items", kind)
	case v.Type == Map && kind != "" && apiVersion != "":
		if len(f.objects) == MaxObjects {
			return tooManyObjects(int(v.Line))
		}
		f.objects = append(f.objects, Object{Value: v, File: f.name, APIVersion: apiVersion, Kind: kind})
	case !f.inFolder || isRelevant(apiVersion, kind):
		return notAnObject(v, kind)
	}
	return nil
}

func (f *file) addAll(list Value, apiVersion, kind string) *Error {
	for _, item := range list.Children {
		if err := f.add(item, apiVersion, kind); err != nil {
			return err
		}
	}
	return nil
}

func notAnObject(v Value, kind string) *Error {
	switch line := int(v.Line); {
	case v.Type != Map:
		return errorAt(line, "this is %s, not a Kubernetes object; save objects with -o yaml or -o json", v.Type)
	case kind != "":
		return errorAt(line, "this %s has no apiVersion", kind)
	case v.Field("items").Type == List:
		return errorAt(line, "this list has no kind; was the file cut short?")
	default:
		return errorAt(line, "this object has no kind")
	}
}
