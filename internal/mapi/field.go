package mapi

import "fmt"

// A FieldError says what is wrong with one field or annotation of an object.
type FieldError struct {
	// Path leads to the field from the top of the object. If Annotation is set, it is that annotation's key.
	Path       string
	Annotation bool
	Problem    string
}

// InvalidField returns the error for the field at a path.
func InvalidField(path, format string, args ...any) FieldError {
	return FieldError{Path: path, Problem: fmt.Sprintf(format, args...)}
}

func (e FieldError) Error() string {
	if e.Annotation {
		return "annotation " + e.Path + ": " + e.Problem
	}
	return e.Path + ": " + e.Problem
}
