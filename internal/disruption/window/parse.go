package window

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // The image has no time zones of its own.

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api/v1alpha1"
)

// Parse returns an error that names the first field that is wrong.
func Parse(specs []v1alpha1.Window) (Windows, error) {
	windows, problems := parse(specs)
	if len(problems) > 0 {
		return nil, fmt.Errorf("%s: %s", problems[0].Field, problems[0].Detail)
	}
	return windows, nil
}

// Validate returns every field that Parse would refuse. Each Detail is complete without the value.
func Validate(specs []v1alpha1.Window) field.ErrorList {
	_, problems := parse(specs)
	return problems
}

func parse(specs []v1alpha1.Window) (windows Windows, problems field.ErrorList) {
	for n, spec := range specs {
		refuse := func(name string, err error) {
			path := field.NewPath("spec", "windows").Index(n).Child(name)
			problems = append(problems, field.Invalid(path, field.OmitValueType{}, err.Error()))
		}
		w := window{duration: spec.Duration.Value()}
		var err error
		if w.schedule, err = parseSchedule(spec.Schedule); err != nil {
			refuse("schedule", fmt.Errorf("%q %w", spec.Schedule, err))
		}
		if w.duration <= 0 {
			refuse("duration", fmt.Errorf("%q is not a length of time above zero, such as 4h", spec.Duration))
		}
		if w.zone, err = loadZone(spec.TimeZone); err != nil {
			refuse("timeZone", err)
		}
		windows = append(windows, w)
	}
	return windows, problems
}

// cronFields describe the fields of a schedule, in their order.
var cronFields = []string{
	"minute (0-59)", "hour (0-23)", "day of the month (1-31)", "month (1-12 or jan-dec)",
	"day of the week (0-6 or sun-sat)",
}

// cronField is the form of one field. The library is more lenient: it reads *-5 as *, and a lone comma as never.
var cronField = regexp.MustCompile(`^(\*|\?|\w+(-\w+)?)(/\d+)?(,(\*|\w+(-\w+)?)(/\d+)?)*$`)

// parseSchedule returns an error that continues a sentence about the schedule.
func parseSchedule(text string) (*cron.SpecSchedule, error) {
	text = strings.TrimSpace(text)
	fields := strings.Fields(text)
	switch {
	case strings.HasPrefix(text, "TZ="), strings.HasPrefix(text, "CRON_TZ="):
		return nil, errors.New("names a time zone, which belongs in timeZone")
	case strings.HasPrefix(text, "@every"):
		return nil, errors.New(`has no fixed times; give a schedule such as "0 */6 * * *"`)
	case strings.HasPrefix(text, "@"):
	case len(fields) != len(cronFields):
		return nil, errors.New("must have five fields: minute, hour, day of the month, month and day of the week")
	case slices.ContainsFunc(fields, func(f string) bool { return !cronField.MatchString(f) }):
		return nil, invalidField(fields)
	}
	parsed, _ := cron.ParseStandard(text)
	schedule, ok := parsed.(*cron.SpecSchedule)
	switch {
	case !ok && strings.HasPrefix(text, "@"):
		return nil, errors.New("is not @hourly, @daily, @weekly, @monthly or @yearly")
	case !ok:
		return nil, invalidField(fields)
	case schedule.Next(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero():
		// The five years that the library searches have two leap days, and so every date.
		return nil, errors.New("never comes, because none of its months has such a day")
	}
	return schedule, nil
}

// invalidField names the first field that is wrong, which the library's errors do not.
func invalidField(fields []string) error {
	for n, text := range fields {
		alone := slices.Repeat([]string{"*"}, len(fields))
		alone[n] = text
		if !cronField.MatchString(text) || !parses(strings.Join(alone, " ")) {
			return fmt.Errorf("has %q for the %s", text, cronFields[n])
		}
	}
	return errors.New("is not a cron schedule")
}

func parses(schedule string) bool {
	_, err := cron.ParseStandard(schedule)
	return err == nil
}

// zoneName is the form of a name in the IANA database. It leaves out the other files that a host keeps beside
// its zones, such as localtime, so that muster lint and the controller agree.
var zoneName = regexp.MustCompile(`^([A-Z][\w+-]*(/[A-Z][\w+-]*)*)?$`)

// zones has each zone that has been loaded, by name. Windows are parsed in every pass, and loading reads a file.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, found := zones.Load(name); found {
		return zone.(*time.Location), nil
	}
	if name == "Local" {
		return nil, errors.New(`"Local" depends on where Muster runs; name a time zone, such as Europe/Berlin`)
	}
	if zoneName.MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not the name of a time zone, such as Europe/Berlin or UTC", name)
}
