package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/tools/report"
)

const barCells = 20

// A progressPrinter shows how scaling goes: as a bar that it redraws on a terminal,
// and otherwise as a line for each change. It tells of each trouble as it begins.
type progressPrinter struct {
	out     *screen
	cmd     *cobra.Command
	started time.Time
	last    report.Progress
	shown   bool
	// mostLeaving measures a scale-down, whose first size is nowhere recorded.
	mostLeaving int
}

func (p *progressPrinter) show(now report.Progress) {
	before, first := p.last, !p.shown
	p.last, p.shown, p.mostLeaving = now, true, max(p.mostLeaving, now.Leaving)
	elapsed := ageAt(p.started, time.Now())
	if !p.out.terminal() && (first || now.String() != before.String()) {
		p.out.line(plainSpan("[%s] %s", elapsed, now))
	}
	for _, t := range now.Troubles {
		if !slices.ContainsFunc(before.Troubles, func(old report.Trouble) bool { return old.Cause == t.Cause }) {
			p.close()
			p.out.line(levelSpan(t.Level, t.String()))
			p.out.line(plainSpan("  %s", asInvoked(p.cmd, t.Advice)))
		}
	}
	if p.out.terminal() {
		p.drawBar(elapsed)
	}
}

func (p *progressPrinter) drawBar(elapsed string) {
	filled := barCells
	if !p.last.Done {
		done := min(p.last.Ready, p.last.Want) + p.mostLeaving - p.last.Leaving
		filled = min(barCells-1, barCells*done/max(1, p.last.Want+p.mostLeaving))
	}
	level := report.Progressing
	if len(p.last.Troubles) > 0 {
		level = report.Warning
	}
	// A line that wraps cannot be redrawn.
	room := p.out.width - 1
	bar := []rune(strings.Repeat("█", filled) + strings.Repeat("░", barCells-filled))
	bar = bar[:min(len(bar), room)]
	words := []rune(report.Printable(fmt.Sprintf(" %s  %s", elapsed, p.last)))
	p.out.redraw(levelSpan(level, string(bar)), span{text: string(words[:min(len(words), room-len(bar))])})
}

func (p *progressPrinter) note(text string) {
	p.close()
	p.out.line(levelSpan(report.Warning, text))
}

// close takes the bar away, so that a line can take its place.
func (p *progressPrinter) close() {
	if p.out.terminal() {
		p.out.redraw()
	}
}

// lastSeen ends the error of a wait that did not finish.
func (p *progressPrinter) lastSeen() string {
	if !p.shown {
		return ""
	}
	text := "; last seen: " + report.Printable(p.last.String())
	for _, t := range p.last.Troubles {
		text += "\n" + report.Printable(t.String())
	}
	return text
}
