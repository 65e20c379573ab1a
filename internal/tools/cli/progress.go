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

// A progressPrinter shows the progress of scaling or of a rollout. On a terminal it redraws a bar, and
// otherwise it prints a line for each change. It prints each problem once, when the problem begins.
type progressPrinter struct {
	out     *screen
	cmd     *cobra.Command
	started time.Time
	// label starts each line of progress if several printers share the output. Then none draws a bar.
	label string
	last  report.Progress
	shown bool
	// mostLeaving is the highest Leaving seen. It gives the size of a scale-down, which nothing else records.
	mostLeaving int
}

func (p *progressPrinter) show(now report.Progress) {
	before := p.last
	changed := !p.shown || now.String() != before.String()
	p.last, p.shown = now, true
	p.mostLeaving = max(p.mostLeaving, now.Leaving)
	elapsed := ageAt(p.started, time.Now())
	if !p.drawsBar() && changed {
		p.out.line(plainSpan("[%s] %s%s", elapsed, p.label, now))
	}
	for _, problem := range now.Problems {
		if !slices.ContainsFunc(before.Problems, func(old report.Problem) bool { return old.Cause == problem.Cause }) {
			p.clearBar()
			p.out.line(levelSpan(problem.Level, problem.String()))
			p.out.line(plainSpan("  %s", asInvoked(p.cmd, problem.Advice)))
		}
	}
	if p.drawsBar() {
		p.drawBar(elapsed)
	}
}

func (p *progressPrinter) drawsBar() bool { return p.out.terminal() && p.label == "" }

func (p *progressPrinter) drawBar(elapsed string) {
	filled := barCells
	if !p.last.Done {
		done := min(p.last.Ready, p.last.Want) + p.mostLeaving - p.last.Leaving
		filled = min(barCells-1, barCells*done/max(1, p.last.Want+p.mostLeaving))
	}
	level := report.Progressing
	if len(p.last.Problems) > 0 {
		level = report.Warning
	}
	// A line that wraps cannot be redrawn.
	room := p.out.width - 1
	bar := []rune(strings.Repeat("█", filled) + strings.Repeat("░", barCells-filled))
	bar = bar[:min(len(bar), room)]
	text := []rune(report.Printable(fmt.Sprintf(" %s  %s", elapsed, p.last)))
	p.out.redraw(levelSpan(level, string(bar)), span{text: string(text[:min(len(text), room-len(bar))])})
}

func (p *progressPrinter) note(text string) {
	p.clearBar()
	p.out.line(levelSpan(report.Warning, text))
}

// clearBar erases the bar, so that a line can be printed in its place.
func (p *progressPrinter) clearBar() {
	if p.drawsBar() {
		p.out.redraw()
	}
}

// lastSeen returns the last progress, as the end of the error for a wait that did not finish.
func (p *progressPrinter) lastSeen() string {
	if !p.shown {
		return ""
	}
	text := "; last seen: " + report.Printable(p.last.String())
	for _, problem := range p.last.Problems {
		text += "\n" + report.Printable(problem.String())
	}
	return text
}
