// Muster is a machine lifecycle controller for Kubernetes.
package main

import (
	"os"

	"github.com/muster/muster/internal/tools/cli"
)

func main() { os.Exit(cli.Execute(os.Args[1:])) }
