package window_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/window"
)

// specs reads windows that are written as "schedule|duration|zone" and separated by semicolons.
func specs(text string) (windows []v1alpha1.Window) {
	for one := range strings.SplitSeq(text, ";") {
		parts := strings.Split(one+"|", "|")
		windows = append(windows,
			v1alpha1.Window{Schedule: parts[0], Duration: v1alpha1.Duration(parts[1]), TimeZone: parts[2]})
	}
	return windows
}

func parse(t testing.TB, specs []v1alpha1.Window) window.Windows {
	t.Helper()
	windows, err := window.Parse(specs)
	if err != nil {
		t.Fatal(err)
	}
	return windows
}

const layout = "2006-01-02 15:04"

func utc(t testing.TB, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(layout, text)
	if err != nil && text != "" {
		t.Fatal(err)
	}
	return parsed
}

func TestStates(t *testing.T) {
	const berlin = "30 2 * * *|1h|Europe/Berlin"
	// Times are in UTC. The windows are open in the cases that say when they close.
	for _, c := range []struct{ name, windows, now, closes, next string }{
		{"before", "0 2 * * sat|4h", "2027-01-02 01:59", "", "2027-01-02 02:00"},
		{"as it opens", "0 2 * * sat|4h", "2027-01-02 02:00", "2027-01-02 06:00", "2027-01-09 02:00"},
		{"as it closes", "0 2 * * sat|4h", "2027-01-02 06:00", "", "2027-01-09 02:00"},
		{"a name for a schedule", " @weekly |1d", "2027-01-03 12:00", "2027-01-04 00:00", "2027-01-10 00:00"},
		{"either kind of day", "0 0 15 * mon|1h", "2027-01-12 00:00", "", "2027-01-15 00:00"},

		{"before a skipped time", berlin, "2027-03-28 00:59", "", "2027-03-28 01:00"},
		{"a skipped time", berlin, "2027-03-28 01:00", "2027-03-28 02:00", "2027-03-29 00:30"},
		{"a repeated time", berlin, "2027-10-31 00:30", "2027-10-31 01:30", "2027-11-01 01:30"},
		{"its repetition", berlin, "2027-10-31 01:30", "", "2027-11-01 01:30"},
		{"west of UTC", "30 1 * * *|10m|America/New_York", "2027-11-07 05:40", "", "2027-11-08 06:30"},
		{"elapsed time", "0 0 * * sun|4h|Europe/Berlin", "2027-03-27 23:00", "2027-03-28 03:00", "2027-04-03 22:00"},
		{"a skipped midnight", "0 0 * * sun|1h|America/Santiago", "2027-09-04 12:00", "", "2027-09-05 04:00"},
		{"a repeated midnight", "0 0 * * sun|30m|America/Havana", "2027-11-07 04:30", "", "2027-11-14 05:00"},
		{"a skipped half hour", "15 2 * * *|1h|Australia/Lord_Howe", "2027-10-02 12:00", "", "2027-10-02 15:30"},
		{"a skipped day", "0 12 30 12 *|1h|Pacific/Apia", "2011-12-01 00:00", "", "2011-12-30 10:00"},

		{"overlapping", "0 2 * * *|2h;0 3 * * *|2h", "2027-01-01 02:00", "2027-01-01 05:00", "2027-01-02 02:00"},
		{"adjoining", "0 4 * * *|1h;0 2 * * *|2h", "2027-01-01 02:00", "2027-01-01 05:00", "2027-01-02 02:00"},
		{"one in another", "0 2 * * *|5h;0 3 * * *|1h", "2027-01-01 03:30", "2027-01-01 07:00", "2027-01-02 02:00"},
		{"adjoining itself", "0 0 * * mon-fri|1d", "2027-01-04 09:00", "2027-01-09 00:00", "2027-01-11 00:00"},
		{"long and frequent", "* * * jan *|30d", "2027-01-20 00:00", "2027-03-02 23:59", "2028-01-01 00:00"},

		{"a leap day", "0 0 29 2 *|1d", "2028-03-01 00:00", "", "2032-02-29 00:00"},
		{"a leap day after 2100", "0 0 29 2 *|1d", "2096-03-01 00:00", "", "2104-02-29 00:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			want := window.State{Open: c.closes != "", Closes: utc(t, c.closes), Next: utc(t, c.next)}
			if got := parse(t, specs(c.windows)).At(utc(t, c.now)); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestWindowsThatNeverCloseHaveNoEnd(t *testing.T) {
	now := utc(t, "2027-01-01 10:30")
	if got := parse(t, nil).At(now); got != (window.State{Open: true}) {
		t.Errorf("without windows: got %+v", got)
	}
	for windows, next := range map[string]string{
		"* * * * *|1m":                  "2027-01-01 10:31",
		"* * * * *|9999d|Europe/Berlin": "2027-01-01 10:31",
		"0 0 * * *|12h;0 12 * * *|12h":  "2027-01-01 12:00",
		"0 0 29 2 *|9999d99999h":        "2028-02-29 00:00",
	} {
		if got := parse(t, specs(windows)).At(now); got != (window.State{Open: true, Next: utc(t, next)}) {
			t.Errorf("%s: got %+v", windows, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	for windows, want := range map[string]string{
		"0 0 30 2 *|1h":                  `[0].schedule: "0 0 30 2 *" never comes`,
		"0 0 31 apr,jun *|1h":            "never comes",
		"@every 1h|1h":                   "has no fixed times",
		"@reboot|1h":                     "is not @hourly",
		"TZ=UTC|1h":                      "belongs in timeZone",
		" CRON_TZ=UTC 0 2 * * *|1h":      "belongs in timeZone",
		"|1h":                            "must have five fields",
		"0 0 2 * * sat|1h":               "must have five fields",
		", * * * *|1h":                   `has "," for the minute`,
		"0 *-5 * * *|1h":                 `has "*-5" for the hour`,
		"0 22-2 * * *|1h":                `has "22-2" for the hour`,
		"*/0 * * * *|1h":                 `has "*/0" for the minute`,
		"0 0 L * *|1h":                   `has "L" for the day of the month`,
		"0 0 * * 7|1h":                   `has "7" for the day of the week (0-6 or sun-sat)`,
		"@daily|1h;@daily|0s":            `[1].duration: "0s" is not a length of time above zero`,
		"@daily|":                        "[0].duration",
		"@daily|-1h":                     "[0].duration",
		"@daily|1h|Local":                `[0].timeZone: "Local" depends on where Muster runs`,
		"@daily|1h|localtime":            "is not the name of a time zone",
		"@daily|1h|Europe":               "is not the name of a time zone",
		"@daily|1h|Europe//Berlin":       "is not the name of a time zone",
		"@daily|1h|Europe/Atlantis":      "is not the name of a time zone",
		"@daily|1h|+02:00":               "is not the name of a time zone",
		"@daily|1h|right/Europe/Bristol": "is not the name of a time zone",
	} {
		if _, err := window.Parse(specs(windows)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", windows, err, want)
		}
	}
	if problems := window.Validate(specs("x|0s|Local;@daily|1h;y|1h")); len(problems) != 4 {
		t.Errorf("got %v, want all four problems", problems)
	}
}

func TestAnyTextIsRefusedOrOpensSomeDay(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := strings.Split("*|*|*|?|,|-|/|0|1|2|7|29|31|60|feb|SUN|@|@daily|TZ=|=|\x00|é|9223372036854775807| ", "|")
	now, accepted := utc(t, "2027-03-28 01:00"), 0
	for range 20_000 {
		fields := slices.Repeat([]string{"*"}, 5)
		for range 1 + random.IntN(3) {
			n := random.IntN(len(fields))
			fields[n] = ""
			for range 1 + random.IntN(3) {
				fields[n] += pieces[random.IntN(len(pieces))]
			}
		}
		text := strings.Join(fields, " ")
		if windows, err := window.Parse(specs(text + "|1s|Europe/Berlin")); err == nil {
			accepted++
			if state := windows.At(now); !state.Next.After(now) {
				t.Fatalf("%q: got %+v", text, state)
			}
		}
	}
	if accepted < 100 {
		t.Errorf("only %d schedules were valid", accepted)
	}
}

// A plainWindow is a window that the oracle can follow without a parser.
type plainWindow struct {
	minutes, hours, weekdays []int
	length                   int
	zone                     *time.Location
}

func (w plainWindow) spec() v1alpha1.Window {
	list := func(values []int) string { return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ",") }
	return v1alpha1.Window{
		Schedule: fmt.Sprintf("%s %s * * %s", list(w.minutes), list(w.hours), list(w.weekdays)),
		Duration: v1alpha1.Duration(strconv.Itoa(w.length) + "m"), TimeZone: w.zone.String(),
	}
}

// mark watches the zone's clock minute by minute, and notes when the window opens and when it is open.
func (w plainWindow) mark(start time.Time, opens, open []bool) {
	read := func(minute int) time.Time {
		c := start.Add(time.Duration(minute) * time.Minute).In(w.zone)
		return time.Date(c.Year(), c.Month(), c.Day(), c.Hour(), c.Minute(), 0, 0, time.UTC)
	}
	seen, closes := read(-1), 0
	for minute := range open {
		for reading := read(minute); seen.Before(reading); {
			seen = seen.Add(time.Minute)
			if slices.Contains(w.minutes, seen.Minute()) && slices.Contains(w.hours, seen.Hour()) &&
				slices.Contains(w.weekdays, int(seen.Weekday())) {
				opens[minute], closes = true, minute+w.length
			}
		}
		open[minute] = open[minute] || minute < closes
	}
}

func TestWindowsAgreeWithAClockThatIsWatchedEachMinute(t *testing.T) {
	const day = 24 * 60
	names := []string{
		"Europe/Berlin", "Europe/Dublin", "America/New_York", "America/Santiago", "America/Havana", "America/Nuuk",
		"Asia/Beirut", "Africa/Cairo", "Australia/Lord_Howe", "Pacific/Chatham", "Antarctica/Troll",
	}
	for seed := range uint64(110) {
		random := rand.New(rand.NewPCG(seed, 0))
		zone, err := time.LoadLocation(names[int(seed)%len(names)])
		if err != nil {
			t.Fatal(err)
		}
		some := func(values ...int) []int {
			random.Shuffle(len(values), func(a, b int) { values[a], values[b] = values[b], values[a] })
			return values[:1+random.IntN(len(values))]
		}
		_, change := time.Date(2020+random.IntN(30), time.Month(1+random.IntN(9)), 1, 0, 0, 0, 0, zone).ZoneBounds()
		start := change.UTC().Add(-3 * day * time.Minute)
		opens, open := make([]bool, 12*day), make([]bool, 12*day)
		var written []v1alpha1.Window
		for range 1 + random.IntN(3) {
			w := plainWindow{
				minutes: some(0, 15, 30, 59), hours: some(23, 0, 1, 2, 3), weekdays: some(0, 1, 2, 3, 4, 5, 6),
				length: some(1, 15, 30, 60, 100, 600, day)[0], zone: zone,
			}
			w.mark(start, opens, open)
			written = append(written, w.spec())
		}
		windows := parse(t, written)
		at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
		for range 100 {
			minute := 3*day + some(random.IntN(300)-150, random.IntN(2*day)-day)[0]
			now := at(minute).Add(time.Duration(random.IntN(2)) * (time.Minute - 1))
			got, want := windows.At(now), window.State{Open: open[minute]}
			// The oracle cannot say what lies beyond the days that it has watched.
			want.Closes, want.Next = got.Closes, got.Next
			if left := slices.Index(open[minute:], false); left >= 0 {
				want.Closes = time.Time{}
				if left > 0 {
					want.Closes = at(minute + left)
				}
				if wait := slices.Index(opens[minute+left:], true); wait >= 0 {
					want.Next = at(minute + left + wait)
				}
			}
			if got != want {
				t.Fatalf("seed %d, %v at %v: got %+v, want %+v", seed, written, now, got, want)
			}
		}
	}
}

func BenchmarkParseAndAt(b *testing.B) {
	now := utc(b, "2027-01-02 02:00")
	for _, text := range []string{"0 2 * * sat|4h|Europe/Berlin", "0 0 * * *|2d|Europe/Berlin", "* * * * *|30d"} {
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				parse(b, specs(text)).At(now)
			}
		})
	}
}
