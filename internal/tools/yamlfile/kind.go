package yamlfile

import (
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/text/width"

	"github.com/muster/muster/internal/mapi/spelling"
)

// IntendedKind returns Machine, MachineSet or MachineHealthCheck for an object of that kind, even if the kind or
// the API group is slightly misspelt, and "" for any other object. Otherwise a typo would get the object skipped
// as unrelated.
func (o Object) IntendedKind() string {
	normalise := func(s string) string { return strings.TrimSpace(width.Fold.String(s)) }
	if group := normalise(o.GroupKind().Group); group != "" && spelling.Distance(group, machinev1.GroupName) > 2 {
		return ""
	}
	for _, kind := range []string{"Machine", "MachineSet", "MachineHealthCheck"} {
		if spelling.Distance(normalise(o.Kind), kind) <= 1 {
			return kind
		}
	}
	return ""
}
