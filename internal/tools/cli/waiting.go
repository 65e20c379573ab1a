package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// interruptedStatus is what shells report for a command that SIGINT ended.
const interruptedStatus = 130

// waitFlags say whether a command waits for what it asked for, and how long.
type waitFlags struct {
	wait    bool
	timeout time.Duration
}

func (w *waitFlags) addTimeout(cmd *cobra.Command, initial time.Duration) {
	cmd.Flags().DurationVar(&w.timeout, "timeout", initial, "how long to wait; 0 is for ever")
}

// checkTimeout validates --timeout. waiting names, for the error, what makes the command wait.
func (w *waitFlags) checkTimeout(cmd *cobra.Command, waiting string) error {
	switch {
	case w.timeout < 0:
		return fmt.Errorf("--timeout must not be negative, and is %s", w.timeout)
	case cmd.Flags().Changed("timeout") && !w.wait:
		return errors.New("--timeout has no effect without " + waiting)
	}
	return nil
}

func (w *waitFlags) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, w.timeout)
}

// unfinishedError returns the error for a wait whose context has ended. The error ends with lastState.
func (w *waitFlags) unfinishedError(ctx context.Context, lastState string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("timed out after %s%s", w.timeout, lastState)
	}
	return exitError{code: interruptedStatus, err: errors.New("stopped waiting" + lastState)}
}
