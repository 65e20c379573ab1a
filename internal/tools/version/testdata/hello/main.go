// Hello stands in for muster, and links in a moment.
package main

import (
	"os"

	"github.com/muster/muster/internal/tools/version"
)

func main() { _, _ = os.Stdout.WriteString(version.Version()) }
