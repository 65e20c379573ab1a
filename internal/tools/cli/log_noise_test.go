package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
)

func TestAStopHidesOnlyTheErrorsThatItCauses(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var out strings.Builder
	log := logr.FromSlogHandler(quietHandler{slog.NewTextHandler(&out, nil), ctx}).WithValues("controller", "a")
	cutShort := fmt.Errorf("patch: %w", context.Canceled)
	log.Error(cutShort, "before")
	stop()
	log.Error(cutShort, "after")
	log.Error(errors.New("forbidden"), "unrelated")
	got := out.String()
	if !strings.Contains(got, "before") || strings.Contains(got, "after") || !strings.Contains(got, "unrelated") {
		t.Errorf("the log is:\n%s", got)
	}
}
