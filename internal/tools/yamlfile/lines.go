package yamlfile

import (
	"strconv"
	"strings"
)

// Lines finds the lines of paths in one Value. It indexes each Map that a path passes
// through, so that a finding for each of a Map's keys costs no more than the keys.
type Lines struct {
	value Value
	// fields holds a Map's children by key, and lengths the lengths of those keys.
	fields  map[string]*Lines
	lengths map[int]bool
	items   map[int]*Lines
}

// Lines returns an index that is built as it is used.
func (v Value) Lines() *Lines { return &Lines{value: v} }

// LineOf is Lines.Of for a single path.
func (v Value) LineOf(path string) int { return v.Lines().Of(path) }

// Of returns the line of a path such as "spec.taints[0].key" or
// "metadata.labels[a.b/c]", or else of the longest part of it that is there.
func (l *Lines) Of(path string) int {
	bracketed := strings.HasPrefix(path, "[")
	steps := strings.TrimPrefix(path, ".")
	// Keys may hold dots and brackets, so the longest match wins.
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
		l.fields, l.lengths = map[string]*Lines{}, map[int]bool{}
		for _, field := range l.value.Children {
			if l.fields[field.Key] == nil {
				l.fields[field.Key], l.lengths[len(field.Key)] = field.Lines(), true
			}
		}
	}
	// A path may have as many dots as it has letters, and each look-up reads the whole name.
	if !l.lengths[len(name)] {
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
