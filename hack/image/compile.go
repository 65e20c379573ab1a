package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A module is the Go module that holds Muster's source.
type module struct{ Path, Dir string }

func findModule(ctx context.Context, log io.Writer) (module, error) {
	var mod module
	cmd := exec.CommandContext(ctx, "go", "list", "-m", "-json")
	cmd.Env = append(os.Environ(), "GOWORK=off")
	cmd.Stderr = log
	out, err := cmd.Output()
	if err != nil {
		return mod, fmt.Errorf("finding Muster's source: %w", err)
	}
	return mod, json.Unmarshal(out, &mod)
}

// compile builds a static program in dir, stamped as hack/release stamps it, and returns its bytes.
func (m module) compile(
	ctx context.Context, req request, platform v1.Platform, dir string, log io.Writer,
) ([]byte, error) {
	program, err := filepath.Abs(filepath.Join(dir, "muster-"+platform.Architecture))
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", program,
		"-ldflags", "-s -w -X "+m.Path+"/internal/tools/version.version="+req.version, req.program)
	cmd.Dir, cmd.Stderr = m.Dir, log
	// The oldest instruction sets are named, so that the builder's settings cannot make a program that some Nodes
	// cannot run.
	cmd.Env = append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0", "GOOS="+platform.OS,
		"GOARCH="+platform.Architecture, "GOAMD64=v1", "GOARM64=v8.0")
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compiling for %s: %w", platform, err)
	}
	return os.ReadFile(program)
}
