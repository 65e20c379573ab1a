package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// outputFlag is -o, which takes one of a command's formats.
type outputFlag struct {
	format  string
	allowed []string
}

func addOutputFlag(cmd *cobra.Command, allowed ...string) *outputFlag {
	o := &outputFlag{allowed: allowed}
	cmd.Flags().VarP(o, "output", "o", "one of "+strings.Join(allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return o
}

func (o *outputFlag) String() string { return o.format }

func (o *outputFlag) Type() string { return "format" }

func (o *outputFlag) Set(format string) error {
	if !slices.Contains(o.allowed, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.allowed, ", "))
	}
	o.format = format
	return nil
}

func (o *outputFlag) structured() bool { return o.format == "json" || o.format == "yaml" }

// encode writes a value as JSON or YAML.
func (o *outputFlag) encode(s *screen, value any) error {
	raw, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	text := escapeJSON(string(raw)) + "\n"
	if o.format == "yaml" {
		if raw, err = yaml.JSONToYAML([]byte(text)); err != nil {
			return err
		}
		text = string(raw)
	}
	s.write(text)
	return s.err
}

// escapeJSON escapes the control characters that JSON allows in strings, such as
// U+009B, which starts a terminal sequence. The value stays the same.
func escapeJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || r > 0xffff || unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}
