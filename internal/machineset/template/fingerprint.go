// Package template compares a Machine with the template that it should have been made from.
// Everything here is pure.
package template

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Annotation holds the fingerprint of the template that a Machine was made from.
const Annotation = "muster.dev/template"

// Fingerprint returns a short hash of a value's JSON.
func Fingerprint[T any](value T) string {
	encoded, _ := json.Marshal(value) // it came from JSON
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:8])
}
