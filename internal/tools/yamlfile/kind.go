package yamlfile

import (
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/text/width"

	"github.com/muster/muster/internal/mapi/spelling"
)

// Meant returns Machine, MachineSet or MachineHealthCheck for an object that is one
// or was meant to be, and "" for any other. A slip in its kind or apiVersion must
// not get an object skipped as something else.
func (o Object) Meant() string {
	tidy := func(s string) string { return strings.TrimSpace(width.Fold.String(s)) }
	if group := tidy(o.GroupKind().Group); group != "" && spelling.Distance(group, machinev1.GroupName) > 2 {
		return ""
	}
	for _, kind := range []string{"Machine", "MachineSet", "MachineHealthCheck"} {
		if spelling.Distance(tidy(o.Kind), kind) <= 1 {
			return kind
		}
	}
	return ""
}
