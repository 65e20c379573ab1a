package window

import (
	"time"

	"github.com/muster/muster/internal/run/sched"
)

// This file converts between instants and what a zone's clocks read. A reading is held as the time in UTC that has
// the same date and time of day.

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

func readingAt(t time.Time, zone *time.Location) time.Time { return t.UTC().Add(offsetAt(t, zone)) }

// highestReading returns the latest that the clocks have read up to an instant. During a repeated hour, that is what
// they read just before they were put back.
func highestReading(t time.Time, zone *time.Location) time.Time {
	reading := readingAt(t, zone)
	if changed, _ := t.In(zone).ZoneBounds(); !changed.IsZero() {
		return sched.Later(reading, readingAt(changed.Add(-time.Nanosecond), zone))
	}
	return reading
}

// firstReached returns the first instant at which the clocks show a reading, or jump past it. time.Date will not do,
// because it leaves open which instant it picks when the clocks change.
func firstReached(reading time.Time, zone *time.Location) time.Time {
	// No zone is a day away from UTC, so this offset was in force before the reading.
	earlier := offsetAt(reading.Add(-24*time.Hour), zone)
	instant := reading.Add(-earlier)
	offset := offsetAt(instant, zone)
	if offset == earlier {
		return instant
	}
	changed, _ := instant.In(zone).ZoneBounds()
	return sched.Later(changed.UTC(), reading.Add(-offset))
}
