package cli

import (
	"context"
	"log/slog"
	"slices"
	"strings"
)

// A quietHandler moves the libraries' entries that would mislead to verbosity 1.
type quietHandler struct {
	slog.Handler
	// process ends when the process is asked to stop.
	process context.Context
}

func (h quietHandler) Handle(ctx context.Context, r slog.Record) error {
	if h.misleads(r) {
		if r.Level = slog.LevelInfo - 1; !h.Enabled(ctx, r.Level) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h quietHandler) misleads(r slog.Record) (found bool) {
	if r.Message == "healthz check failed" {
		// This entry names no check. Each check logs its own cause.
		return true
	}
	if r.Level < slog.LevelError || h.process.Err() == nil {
		return false
	}
	r.Attrs(func(a slog.Attr) bool {
		err, _ := a.Value.Any().(error)
		found = causedByStop(h.process, err)
		return !found
	})
	return found
}

func (h quietHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quietHandler{h.Handler.WithAttrs(attrs), h.process}
}

func (h quietHandler) WithGroup(name string) slog.Handler {
	return quietHandler{h.Handler.WithGroup(name), h.process}
}

// causedByStop reports whether an error says only that work was cut short by the end of a context, which must have
// ended. It goes by the text, because controller-runtime gives some of these errors no type.
func causedByStop(ended context.Context, err error) bool {
	texts := []string{
		context.Canceled.Error(), context.Cause(ended).Error(), "leader election lost", "Informer to sync",
	}
	return err != nil &&
		slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(err.Error(), text) })
}
