package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/report"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// A Report is the result of linting. Its JSON is documented and stable.
type Report struct {
	// Checked counts the objects that were checked, and Skipped counts the objects of other kinds.
	Checked  int       `json:"checked"`
	Skipped  int       `json:"skipped"`
	Findings []Finding `json:"findings"`
}

// A Finding is something wrong at one place in a file.
type Finding struct {
	File     string         `json:"file"`
	Line     int            `json:"line,omitempty"`
	Severity cloud.Severity `json:"severity"`
	// Kind, Name and Path are empty when the file cannot be parsed.
	Kind    string `json:"kind,omitempty"`
	Name    string `json:"name,omitempty"`
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

// String returns the finding as one line that is safe to print on a terminal.
func (f Finding) String() string {
	object := strings.TrimSpace(f.Kind + " " + f.Name)
	parts := []string{yamlfile.Position(f.File, f.Line), string(f.Severity), object, f.Path, f.Message}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return report.Printable(strings.Join(parts, ": "))
}

// Count returns how many findings have that severity.
func (r Report) Count(severity cloud.Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Text formats the report for a terminal.
func (r Report) Text() string {
	var out strings.Builder
	for _, f := range r.Findings {
		out.WriteString(f.String() + "\n")
	}
	fmt.Fprintf(&out, "Objects checked: %d, of other kinds: %d. Errors: %d, warnings: %d.\n",
		r.Checked, r.Skipped, r.Count(cloud.SeverityError), r.Count(cloud.SeverityWarning))
	return out.String()
}
