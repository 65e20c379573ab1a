package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Text that was copied from a web page is often indented with these.
const (
	noBreakSpace       = "\u00a0"
	noBreakSpaceAdvice = "the line has a no-break space (U+00A0); replace it with a plain space"
)

// maxSearched is the size up to which a file is parsed again to place an error.
const maxSearched = 1 << 20

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxError words an error of the YAML library. The library names the line where
// the enclosing block began, if any. The line at fault is the first after which
// the file, cut short there, fails in the same way.
func syntaxError(text []byte, err error) *Error {
	problem, line := err.Error(), 0
	if prefix := yamlErrorPrefix.FindStringSubmatch(problem); prefix != nil {
		problem = problem[len(prefix[0]):]
		line, _ = strconv.Atoi(prefix[1]) // stays 0 when there is none
	}
	if strings.Contains(problem, "exceeded max depth") {
		return tooDeep(max(line, 1))
	}
	if len(text) > maxSearched {
		return errorAt(line, "invalid YAML in the block that starts here: %s", problem)
	}
	lines := slices.Collect(bytes.Lines(text))
	n := sort.Search(len(lines)-1, func(n int) bool {
		return firstSyntaxError(bytes.Join(lines[:n+1], nil)) == err.Error()
	})
	if n > 0 && bytes.Contains(lines[n-1], []byte(noBreakSpace)) {
		// It made plain text of its own line, so only the next one fails.
		n--
	}
	return errorAt(n+1, "invalid YAML: %s%s", problem, syntaxAdvice(string(lines[n]), problem))
}

func firstSyntaxError(text []byte) string {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(&yaml.Node{}); errors.Is(err, io.EOF) {
			return ""
		} else if err != nil {
			return err.Error()
		}
	}
}

func syntaxAdvice(line, problem string) string {
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "; indent with spaces, not tabs"
	case strings.Contains(line, noBreakSpace):
		return "; " + noBreakSpaceAdvice
	case strings.HasPrefix(line, "```"):
		return "; remove the Markdown fence"
	case strings.Contains(line, "{{"):
		return "; if this is a template, render it first"
	case strings.Contains(problem, "end of stream"):
		return "; a quote is never closed"
	case strings.Contains(problem, "expected key") || strings.Contains(problem, "mapping values") ||
		strings.Contains(problem, "'-' indicator"):
		return "; check the indentation, and the line above"
	}
	return ""
}
