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

// Text that was copied from a web page is often indented with no-break spaces.
const (
	noBreakSpace       = "\u00a0"
	noBreakSpaceAdvice = "the line has a no-break space (U+00A0); replace it with a plain space"
)

// maxSearchedBytes is the size of the largest file that is parsed repeatedly to find the line of an error.
const maxSearchedBytes = 1 << 20

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxError turns an error of the YAML library into an Error with the right line and some advice. The library's
// errors have no type or code, so their text is all there is to go by.
//
// The library names at best the line where the enclosing block began. To find the line with the mistake, syntaxError
// searches for the shortest run of lines from the top of the file that fails with the same error.
func syntaxError(text []byte, err error) *Error {
	problem := err.Error()
	line := 0
	if prefix := yamlErrorPrefix.FindStringSubmatch(problem); prefix != nil {
		problem = problem[len(prefix[0]):]
		line, _ = strconv.Atoi(prefix[1]) // The line stays 0 when the error names none.
	}
	if strings.Contains(problem, "exceeded max depth") {
		return tooDeep(max(line, 1))
	}
	if len(text) > maxSearchedBytes {
		return errorAt(line, "invalid YAML in the block that starts here: %s", problem)
	}
	lines := slices.Collect(bytes.Lines(text))
	n := sort.Search(len(lines)-1, func(n int) bool {
		return firstSyntaxError(bytes.Join(lines[:n+1], nil)) == err.Error()
	})
	if n > 0 && bytes.Contains(lines[n-1], []byte(noBreakSpace)) {
		// A no-break space turns its own line into plain text, so the parser fails only on the next line.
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
