package yamlfile

import (
	"strings"
	"unicode/utf8"
)

// Parse returns the objects in one file, with each list replaced by its items. The error is an *Error.
func Parse(name string, data []byte) ([]Object, error) {
	f := file{name: name}
	return f.parse(data)
}

// A file collects the objects of one file while the file is parsed.
type file struct {
	name string
	// inFolder is true when the file was found in a folder. The user did not name such a file, so content
	// other than Kubernetes objects is skipped and not refused.
	inFolder bool
	// relevant is true when a file in a folder mentions a Machine API type or a Node. Other files are parsed
	// only with everyKind, and their mistakes are ignored.
	relevant  bool
	everyKind bool
	objects   []Object
}

// withFileName completes an error with the name of the file.
func (f *file) withFileName(err *Error) error {
	err.File = f.name
	return err
}

func (f *file) parse(data []byte) ([]Object, error) {
	err := f.collect(data)
	if unrelated := f.inFolder && !f.relevant; err != nil && !unrelated {
		return nil, f.withFileName(err)
	}
	return f.objects, nil
}

func (f *file) collect(data []byte) *Error {
	wasUTF8 := utf8.Valid(data)
	text := decode(data)
	// A must-gather folder has gigabytes of unrelated files, and not all of them parse.
	if f.inFolder {
		f.relevant = mentionsRelevantType(text)
		if !f.relevant && !f.everyKind {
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

// add collects the objects in a document or in a list's item. The API server leaves apiVersion and kind out of
// the items of a typed list, so the arguments give the values that the enclosing list implies.
func (f *file) add(v Value, apiVersion, kind string) *Error {
	if own := v.Field("apiVersion").Text; own != "" {
		apiVersion = own
	}
	if own := v.Field("kind").Text; own != "" {
		kind = own
	}
	if duplicates := v.ownDuplicates(); len(duplicates) > 0 {
		d := duplicates[0]
		return errorAt(d.Line, "duplicate key %s, first set on line %d; is a --- missing between two documents?",
			d.Path, d.First)
	}
	items := v.Field("items")
	itemKind, namedAsList := strings.CutSuffix(kind, "List")
	hasItems := kind != "" && items.Type == List
	// An absent field is Null too, but has no line.
	hasNullItems := namedAsList && items.Type == Null && items.Line > 0
	relevantList := namedAsList && isRelevant(apiVersion, kind)
	switch {
	case v.Type == Null:
	case v.Type == List:
		return f.addAll(v, apiVersion, kind)
	case hasItems || hasNullItems:
		// As in kubectl, an object of any kind is a list if it has items.
		if namedAsList && itemKind != "" {
			return f.addAll(items, apiVersion, itemKind)
		}
		return f.addAll(items, "", "")
	case kind == "List" || relevantList:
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
