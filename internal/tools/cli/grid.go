package cli

import (
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/tools/report"
)

// A grid prints rows in columns. It remembers the columns' widths, so that the rows that a watch adds line up
// with the earlier rows.
type grid struct {
	screen *screen
	indent string
	widths []int
}

func (g *grid) print(rows ...[]span) {
	for _, row := range rows {
		for n, cell := range row {
			if n == len(g.widths) {
				g.widths = append(g.widths, 0)
			}
			g.widths[n] = max(g.widths[n], cell.width())
		}
	}
	for _, row := range rows {
		spans := []span{{text: g.indent}}
		for n, cell := range row {
			spans = append(spans, cell, span{text: strings.Repeat(" ", g.widths[n]-cell.width()+3)})
		}
		g.screen.line(spans...)
	}
}

func (s span) width() int { return utf8.RuneCountInString(report.Printable(s.text)) }

func plainRow(cells ...string) []span {
	row := make([]span, len(cells))
	for n, text := range cells {
		row[n].text = text
	}
	return row
}
