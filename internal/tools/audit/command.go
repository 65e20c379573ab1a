package audit

import (
	"regexp"
	"strings"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/report"
)

// removalCommand returns the POSIX shell command that would terminate an instance. The command leaves the
// cloud CLI's own confirmation on. The result is "" for an unknown cloud, and also if a value could be read
// as an option or could not be printed unchanged.
func removalCommand(providers cloud.Providers, i cloud.Instance) string {
	provider := providers.ForProviderID(i.ProviderID)
	if provider == nil {
		return ""
	}
	command := provider.Traits().RemovalCommand(i)
	return fill(command.Template, command.Values...)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:-]+$`)

// fill replaces each % in a template with one value, quoted as one shell word.
func fill(template string, values ...string) string {
	parts := strings.Split(template, "%")
	for n, value := range values {
		if value == "" || value[0] == '-' || report.Printable(value) != value {
			return ""
		}
		if !plainWord.MatchString(value) {
			value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
		}
		parts[n] += value
	}
	return strings.Join(parts, "")
}
