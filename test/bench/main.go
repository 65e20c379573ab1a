// Command bench measures Muster, or any controller of the Machine API, against the
// sandbox, and prints the figures as Markdown. docs/contributing/benchmark.md has the method.
//
// Every figure is taken from outside the controller: from the API server's watch
// and audit log, the simulator's count of calls, and the kernel.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/muster/muster/test/harness"
)

func main() {
	o, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		err = benchmark(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func benchmark(o options) error {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restore()
	results, err := run(ctx, o, os.Stderr)
	if len(results) > 0 {
		fmt.Print(report(o, results))
	}
	return err
}

// A bench is what every measurement of one run shares.
type bench struct {
	options
	// muster and sandbox are the programs, built from this checkout.
	muster, sandbox string
	progress        io.Writer
}

// run measures one controller after another. It returns what it measured even
// when some rows failed.
func run(ctx context.Context, o options, progress io.Writer) ([]*result, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("memory and CPU time are read from /proc, which needs Linux")
	}
	logf.SetLogger(logr.Discard())
	b := &bench{options: o, progress: progress}
	if err := b.build(); err != nil {
		return nil, err
	}
	var results []*result
	var failures error
	for _, c := range o.controllers {
		r := &result{name: c.name, figures: map[figure]float64{}}
		results = append(results, r)
		for _, plan := range o.scenarios() {
			if err := b.play(ctx, c, plan, r); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", c.name, err))
			}
			if ctx.Err() != nil {
				return results, failures
			}
		}
	}
	return results, failures
}

func (b *bench) build() error {
	b.say("Building muster and muster-sandbox")
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/muster/muster").Output()
	if err != nil {
		return fmt.Errorf("find the checkout, which must hold the working directory: %w", err)
	}
	root := strings.TrimSpace(string(out))
	if b.muster, err = harness.Build(root, "muster"); err != nil {
		return err
	}
	b.sandbox, err = harness.Build(root, "muster-sandbox")
	return err
}

func (b *bench) say(format string, args ...any) { _, _ = fmt.Fprintf(b.progress, format+"\n", args...) }
