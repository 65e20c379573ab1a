//go:build pins

// Package pins keeps modules in go.mod that nothing else imports.
//
// k8s.io/kubernetes requires its staging modules at v0.0.0, which does not
// exist. Each must therefore be required here at its real version, or
// "go list -m all" fails; without these imports "go mod tidy" would drop them.
package pins

import (
	_ "k8s.io/cli-runtime/pkg/printers"
	_ "k8s.io/code-generator/pkg/util"
	_ "k8s.io/cri-streaming/pkg/streaming"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
	_ "k8s.io/sample-cli-plugin/pkg/cmd"
	_ "k8s.io/sample-controller/pkg/signals"
)
