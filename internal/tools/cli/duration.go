package cli

import (
	"errors"
	"time"

	"github.com/muster/muster/api/v1alpha1"
)

// forFlag is --for, a length of time that may have days. It is empty for something without an end.
type forFlag v1alpha1.Duration

func (f *forFlag) String() string { return string(*f) }

func (f *forFlag) Type() string { return "duration" }

func (f *forFlag) Set(text string) error {
	if v1alpha1.Duration(text).Value() < time.Second {
		return errors.New("give at least 1s, in whole days, hours, minutes and seconds, such as 4h, 2d or 1h30m")
	}
	*f = forFlag(text)
	return nil
}

// end returns when the time is up, or zero without the flag. It is rounded up, because ends are stored in seconds.
func (f *forFlag) end(now time.Time) time.Time {
	if *f == "" {
		return time.Time{}
	}
	return now.Add(v1alpha1.Duration(*f).Value()).Add(time.Second - 1).Truncate(time.Second).UTC()
}
