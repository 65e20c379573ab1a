package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
)

// maxVerbosity is the last level at which Kubernetes' client keeps the bodies of
// replies, and so every Secret that Muster reads, out of the log.
const maxVerbosity = 7

// logOptions are bound to flags.
type logOptions struct {
	format    string
	verbosity int
}

func (o *logOptions) addFlags(f *pflag.FlagSet) {
	f.StringVar(&o.format, "log-format", "text", "text or json")
	f.IntVarP(&o.verbosity, "v", "v", 0, fmt.Sprintf("log verbosity, from 0 to %d", maxVerbosity))
	f.Bool("logtostderr", true, "accepted for the original's sake: logs always go to standard error")
}

// install returns a logger, and makes the libraries use it too. ctx ends when the process is asked to stop.
func (o logOptions) install(ctx context.Context, w io.Writer) (logr.Logger, error) {
	if o.verbosity < 0 {
		return logr.Logger{}, fmt.Errorf("--v must not be negative, got %d", o.verbosity)
	}
	options := &slog.HandlerOptions{Level: slog.Level(-min(o.verbosity, maxVerbosity)), ReplaceAttr: simplifyAttr}
	var handler slog.Handler
	switch o.format {
	case "text":
		handler = slog.NewTextHandler(w, options)
	case "json":
		handler = slog.NewJSONHandler(w, options)
	default:
		return logr.Logger{}, fmt.Errorf("--log-format must be text or json, not %q", o.format)
	}
	handler = quietHandler{handler, ctx}
	log := logr.FromSlogHandler(handler)
	logf.SetLogger(log)
	klog.SetLogger(log)
	// SetDefault also redirects the standard log package, which net/http's servers use.
	slog.SetDefault(slog.New(handler))
	if o.verbosity > maxVerbosity {
		log.Info("Limiting verbosity, because higher levels would print Secrets", "asked", o.verbosity, "used",
			maxVerbosity)
	}
	return log, nil
}

// simplifyAttr gives every verbose level the name DEBUG. It also writes a fmt.Stringer as its string, where
// the JSON handler would write out the value's fields.
func simplifyAttr(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() != slog.KindAny {
		return a
	}
	switch v := a.Value.Any().(type) {
	case slog.Level:
		if v < slog.LevelInfo {
			a.Value = slog.AnyValue(slog.LevelDebug)
		}
	case fmt.Stringer:
		a.Value = slog.StringValue(fmt.Sprint(v))
	}
	return a
}
