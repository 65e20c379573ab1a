package main

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// report returns the tables, in Markdown.
func report(o options, results []*result) string {
	text := fmt.Sprintf("Simulated %s, on %d cores that the sandbox shares.\n", o.cloud, runtime.NumCPU())
	text += figureTable(o.lines(), results) + stepTable(results)
	if o.detail {
		text += callTable(results) + requestTable(results)
	}
	return text
}

func table(header []string, rows [][]string) string {
	join := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	var text strings.Builder
	text.WriteString("\n" + join(header) + strings.Repeat("|---", len(header)) + "|\n")
	for _, cells := range rows {
		text.WriteString(join(cells))
	}
	return text.String()
}

// figureTable compares each later controller with the first.
func figureTable(lines []line, results []*result) string {
	header := []string{""}
	for _, r := range results {
		header = append(header, r.name)
	}
	for _, r := range results[1:] {
		header = append(header, r.name+" ÷ "+results[0].name)
	}
	var rows [][]string
	for _, l := range lines {
		cells := []string{l.title}
		for _, r := range results {
			cells = append(cells, l.show(r))
		}
		for _, r := range results[1:] {
			cells = append(cells, l.ratio(r, results[0]))
		}
		rows = append(rows, append(cells, l.bound(l.target), l.bound(l.floor)))
	}
	return table(append(header, "Target", "Floor"), rows)
}

func (l line) show(r *result) string {
	value, measured := r.figures[l.figure]
	switch {
	case !measured:
		return "not finished"
	case l.target != none && value > l.target:
		return l.unit.format(value) + " (missed)"
	}
	return l.unit.format(value)
}

func (l line) ratio(r, base *result) string {
	value, measured := r.figures[l.figure]
	if divisor := base.figures[l.figure]; measured && divisor > 0 && l.unit != growth {
		return fmt.Sprintf("%.1f×", value/divisor)
	}
	return ""
}

func (l line) bound(value float64) string {
	if value == none {
		return ""
	}
	return l.unit.format(value)
}

// eachStep makes a table whose rows start with a controller and a step.
func eachStep(results []*result, header []string, cells func(step) [][]string) string {
	var rows [][]string
	for _, r := range results {
		for _, st := range r.steps {
			for _, rest := range cells(st) {
				rows = append(rows, append([]string{r.name, st.name}, rest...))
			}
		}
	}
	return table(append([]string{"Controller", "Step"}, header...), rows)
}

func stepTable(results []*result) string {
	header := []string{"Length", "Controller's CPU", "Sandbox's CPU", "Benchmark's CPU", "Cloud calls", "Throttled",
		"Machine writes"}
	return eachStep(results, header, func(st step) [][]string {
		total := st.calls.total()
		return [][]string{{
			seconds.format(st.length.Seconds()), seconds.format(st.controller.cpu), seconds.format(st.sandbox.cpu),
			seconds.format(st.bench.cpu),
			strconv.Itoa(total.Calls), strconv.Itoa(total.Throttled),
			strconv.Itoa(st.requests.sum(request.writesMachine)),
		}}
	})
}

func callTable(results []*result) string {
	return eachStep(results, []string{"Cloud action", "Calls", "Throttled"}, func(st step) (rows [][]string) {
		for _, action := range slices.Sorted(maps.Keys(st.calls)) {
			rows = append(rows,
				[]string{action, strconv.Itoa(st.calls[action].Calls), strconv.Itoa(st.calls[action].Throttled)})
		}
		return rows
	})
}

func requestTable(results []*result) string {
	byResource := func(a, b request) int {
		return cmp.Or(cmp.Compare(a.resource, b.resource), cmp.Compare(a.subresource, b.subresource),
			cmp.Compare(a.verb, b.verb))
	}
	return eachStep(results, []string{"API request", "Sent", "Refused"}, func(st step) (rows [][]string) {
		counts := st.requests.byKind
		for _, r := range slices.SortedFunc(maps.Keys(counts), byResource) {
			rows = append(rows, []string{r.String(), strconv.Itoa(counts[r].sent), strconv.Itoa(counts[r].refused)})
		}
		return rows
	})
}
