package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster/internal/tools/report"
)

// A screen is an output that may be a terminal. It escapes the text of every span, so that nothing from a
// cluster can control the terminal. Only text that is already escaped may go to write.
type screen struct {
	out io.Writer
	// width is zero if the output is not a terminal.
	width  int
	colour bool
	// err is the first failure to write.
	err error
}

func newScreen(out io.Writer) *screen {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return &screen{out: out}
	}
	s := &screen{out: out, width: 80, colour: os.Getenv("NO_COLOR") == ""}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		s.width = width
	}
	return s
}

func (s *screen) terminal() bool { return s.width > 0 }

// A span is text in one style. The style is an ANSI colour code (an SGR parameter), or empty.
type span struct{ text, style string }

func plainSpan(format string, args ...any) span { return span{text: fmt.Sprintf(format, args...)} }

func boldSpan(text string) span { return span{text, "1"} }

var levelStyles = map[report.Level]string{
	report.Healthy: "32", report.Progressing: "36", report.Paused: "35", report.Warning: "33", report.Critical: "1;31",
}

func levelSpan(level report.Level, text string) span { return span{text, levelStyles[level]} }

func (s *screen) render(spans []span) string {
	var b strings.Builder
	for _, sp := range spans {
		text := report.Printable(sp.text)
		if s.colour && sp.style != "" {
			b.WriteString("\x1b[" + sp.style + "m" + text + "\x1b[0m")
		} else {
			b.WriteString(text)
		}
	}
	return strings.TrimRight(b.String(), " ")
}

func (s *screen) line(spans ...span) { s.write(s.render(spans) + "\n") }

// redraw replaces a terminal's last line, and leaves the cursor on it.
func (s *screen) redraw(spans ...span) { s.write("\r\x1b[K" + s.render(spans)) }

func (s *screen) write(text string) {
	if s.err == nil {
		_, s.err = io.WriteString(s.out, text)
	}
}

// warn prints a line on a command's standard error.
func warn(cmd *cobra.Command, format string, args ...any) {
	newScreen(cmd.ErrOrStderr()).line(levelSpan(report.Warning, asInvoked(cmd, fmt.Sprintf(format, args...))))
}

// ageAt formats the time from t until now. It returns "" if t is zero.
func ageAt(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return report.Duration(now.Sub(t))
}
