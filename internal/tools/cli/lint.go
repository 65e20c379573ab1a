package cli

import (
	"errors"
	"iter"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/tools/lint"
	"github.com/muster/muster/internal/tools/yamlfile"
)

func newLint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint FILE|DIR|-...",
		Short: "Check manifests without a cluster",
		Long: `Check Machines, MachineSets, MachineSetPolicies, MachineDisruptionBudgets and
MachineHealthChecks against their schemas and the admission rules, without a cluster.

The exit status is 0 when there are at most warnings, 1 when there are errors, and 2
when a file could not be opened. With --strict, a warning also gives 1.`,
		Example: `  muster lint machineset.yaml
  helm template ./nodes | muster lint --strict -`,
	}
	output := addOutputFlag(cmd, "json")
	flagged := cmd.Flags().StringArrayP("filename", "f", nil, "a `file` to check, as kubectl names one")
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	return asCheck(cmd, func(cmd *cobra.Command, args []string) (failed bool, err error) {
		files := slices.Concat(*flagged, args)
		if len(files) == 0 {
			return false, errors.New("name a file or a folder, or - for standard input")
		}
		result, unreadable := lint.Run(readManifests(cmd, files), providers.All(os.Getenv))
		failures := result.Count(cloud.SeverityError)
		if *strict {
			failures += result.Count(cloud.SeverityWarning)
		}
		return failures > 0, errors.Join(printResult(cmd, output, result), unreadable)
	})
}

// asCheck gives a command the exit statuses of diff and grep, so that a script can
// tell findings (1) from a check that never ran (2).
func asCheck(cmd *cobra.Command, run func(cmd *cobra.Command, args []string) (failed bool, err error)) *cobra.Command {
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{code: 2, err: err} })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch failed, err := run(cmd, args); {
		case err != nil:
			return exitError{code: 2, err: withAdvice(err)}
		case failed:
			return exitError{code: 1}
		}
		return nil
	}
	return cmd
}

func readManifests(cmd *cobra.Command, files []string) iter.Seq2[yamlfile.Object, error] {
	prepareToReadFiles()
	return yamlfile.Read(files, cmd.InOrStdin())
}

func prepareToReadFiles() {
	// Ctrl-C must kill the process at once: a read of standard input cannot be cancelled, and nothing needs
	// cleaning up.
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	if os.Getenv("GOMEMLIMIT") == "" {
		// The limits on a file's size bound the live heap. This limit keeps garbage from doubling that.
		debug.SetMemoryLimit(1536 << 20)
	}
}

func printResult(cmd *cobra.Command, output *outputFlag, result interface{ Text() string }) error {
	out := newScreen(cmd.OutOrStdout())
	if output.structured() {
		return output.encode(out, result)
	}
	out.write(result.Text())
	return out.err
}
