package cli

import (
	"os"
	"testing"

	"golang.org/x/term"
)

func TestColourOnlyOnAWillingTerminal(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skip("no pseudo-terminal:", err)
	}
	defer func() { _ = terminal.Close() }()
	if !term.IsTerminal(int(terminal.Fd())) {
		t.Skip("this system's /dev/ptmx is no terminal")
	}
	file, err := os.Create(t.TempDir() + "/out")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()

	for _, c := range []struct {
		out             *os.File
		term, noColor   string
		redraws, colour bool
	}{
		{terminal, "xterm", "", true, true},
		{terminal, "xterm", "1", true, false},
		{terminal, "dumb", "", false, false},
		{file, "xterm", "", false, false},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if s := newScreen(c.out); s.terminal() != c.redraws || s.colour != c.colour {
			t.Errorf("%s with TERM=%s NO_COLOR=%s: got %+v", c.out.Name(), c.term, c.noColor, s)
		}
	}
}
