package controller

import (
	"cmp"

	"golang.org/x/sync/errgroup"
)

// inWaves calls do for each item, and stops after the first wave with a failure.
// Waves start at one item and double up to width, so a write that is always refused
// is sent once. A wave of one runs on the caller's goroutine.
func inWaves[T any](items []T, width int, do func(T) error) error {
	for size := 1; len(items) > 0; size = max(min(2*size, width), 1) {
		wave := items[:min(size, len(items))]
		items = items[len(wave):]
		var others errgroup.Group
		for _, item := range wave[1:] {
			others.Go(func() error { return do(item) })
		}
		if err := cmp.Or(do(wave[0]), others.Wait()); err != nil {
			return err
		}
	}
	return nil
}
