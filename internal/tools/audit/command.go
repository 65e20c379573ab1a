package audit

import (
	"regexp"
	"strings"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/tools/report"
)

// removalCommand returns the POSIX shell command that would end an instance. It
// leaves the tool's own confirmation on. It returns "" rather than a command in
// which a value could be read as an option, or could not be shown as it is.
func removalCommand(i cloud.Instance) string {
	scheme, location, _ := strings.Cut(i.ProviderID, "://")
	switch scheme {
	case "aws":
		return fill("aws ec2 terminate-instances --region % --instance-ids %", i.Region, i.ID)
	case "azure":
		return fill("az vm delete --ids %", location)
	case "gce":
		project, _, _ := strings.Cut(location, "/")
		return fill("gcloud compute instances delete % --project % --zone %", i.Name, project, i.Zone)
	}
	return ""
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:-]+$`)

// fill puts one value, as one word, in the place of each %.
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
