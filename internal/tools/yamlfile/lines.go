package yamlfile

import (
	"strconv"
	"strings"
)

// Lines finds the line numbers of field paths in one Value. It indexes each Map that a path passes through, so that
// looking up every key of a large Map takes linear time.
type Lines struct {
	value Value
	// fields has a Map's children by key, and keyLengths has the lengths of those keys.
	fields     map[string]*Lines
	keyLengths map[int]bool
	items      map[int]*Lines
}

// Lines returns an index that is built as it is used.
func (v Value) Lines() *Lines { return &Lines{value: v} }

// LineOf is Lines.Of for a single path.
func (v Value) LineOf(path string) int { return v.Lines().Of(path) }

// Of returns the line of a path such as "spec.taints[0].key" or
// "metadata.labels[a.b/c]", or else the line of the deepest part of the path that exists.
func (l *Lines) Of(path string) int {
	bracketed := strings.HasPrefix(path, "[")
	steps := strings.TrimPrefix(path, ".")
	// Keys may contain dots and brackets, so the longest match wins.
	for end := len(steps); end > 0; end-- {
		if end < len(steps) && steps[end] != '.' && steps[end] != '[' {
			continue
		}
		next := l.child(steps[:end])
		if bracketed && steps[end-1] == ']' && next == nil {
			next = l.child(steps[1 : end-1])
		}
		if next != nil {
			return next.Of(steps[end:])
		}
	}
	return int(l.value.Line)
}

// child returns the field or item of that name, or nil.
func (l *Lines) child(name string) *Lines {
	if l.value.Type == List {
		return l.item(name)
	}
	if l.fields == nil {
		l.fields, l.keyLengths = map[string]*Lines{}, map[int]bool{}
		for _, field := range l.value.Children {
			if l.fields[field.Key] == nil {
				l.fields[field.Key] = field.Lines()
				l.keyLengths[len(field.Key)] = true
			}
		}
	}
	// Of tries a name for each dot in a path, and a map look-up hashes the whole name. Comparing lengths first
	// keeps a long key that is full of dots from taking quadratic time.
	if !l.keyLengths[len(name)] {
		return nil
	}
	return l.fields[name]
}

func (l *Lines) item(name string) *Lines {
	const longestIndex = 10
	if len(name) > longestIndex {
		return nil
	}
	n, err := strconv.Atoi(name)
	if err != nil || n < 0 || n >= len(l.value.Children) {
		return nil
	}
	if l.items == nil {
		l.items = map[int]*Lines{}
	}
	if l.items[n] == nil {
		l.items[n] = l.value.Children[n].Lines()
	}
	return l.items[n]
}
