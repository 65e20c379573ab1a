package yamlfile

import (
	"bytes"
	"fmt"
	"strings"
)

// The limits on one file, which together bound the memory that it can take. A dump of
// 10,000 Machines takes about 40 MB as YAML and 80 MB as JSON, has under two million
// values, and nests less than 20 deep.
const (
	// MaxBytes bounds a file's size, and also the text that its YAML aliases expand to.
	MaxBytes = 256 << 20
	// MaxValues bounds a file's values, as countValues counts them.
	MaxValues = 5_000_000
	// MaxValuesAtOnce bounds the values of a YAML file that cannot be parsed in pieces (see pieces.go).
	MaxValuesAtOnce = 1_500_000
	// MaxObjects bounds a file's objects.
	MaxObjects = 100_000
	// MaxDepth bounds the nesting of lists and objects.
	MaxDepth = 200
	// MaxAliased bounds the values that a file's YAML aliases expand to.
	MaxAliased = 5_000_000
)

// The limits on an object that is checked or decoded. The API server accepts no larger object.
const (
	MaxObjectBytes  = 3 << 20
	MaxObjectValues = 200_000
)

func tooLarge() *Error { return errorAt(0, "the file is over the size limit of %d MiB", MaxBytes>>20) }

func tooDeep(line int) *Error {
	return errorAt(line, "the nesting is over the limit of %d levels", MaxDepth)
}

func tooManyObjects(line int) *Error {
	return errorAt(line, "the file is over the limit of %d objects; split it", MaxObjects)
}

func checkValues(text []byte) *Error {
	if countValues(text) > MaxValues {
		return errorAt(0, "the file is over the limit of %d lines or values; split it", MaxValues)
	}
	return nil
}

// countValues estimates how many values the text has. A line counts once, or once for each punctuation mark in it
// that can start a value. The text is not parsed, because parsing would use the memory that the limits protect.
func countValues(text []byte) (values int) {
	// YAML also ends a line at these characters.
	for _, lineBreak := range []string{"\u0085", "\u2028", "\u2029"} {
		values += bytes.Count(text, []byte(lineBreak))
	}
	for line := range bytes.Lines(text) {
		marks := 0
		for n, c := range line {
			switch c {
			case ',', '[', '{':
				marks++
			case ' ', '\t':
				if n > 0 && strings.IndexByte("-?", line[n-1]) >= 0 {
					marks++
				}
			}
		}
		values += max(1, marks)
	}
	return values
}

// CheckSize refuses an object that is over MaxObjectValues or MaxObjectBytes. The error is an *Error.
func (o Object) CheckSize() error {
	if values, size := o.measure(); values > MaxObjectValues || size > MaxObjectBytes {
		message := fmt.Sprintf("this %.63s is over the limit of %d values or %d MiB in one object",
			o.Kind, MaxObjectValues, MaxObjectBytes>>20)
		return &Error{File: o.File, Line: int(o.Line), Message: message}
	}
	return nil
}

func (v Value) measure() (values, size int) {
	values, size = 1, len(v.Key)+len(v.Text)
	for _, child := range v.Children {
		childValues, childSize := child.measure()
		values += childValues
		size += childSize
	}
	return values, size
}
