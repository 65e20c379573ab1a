package controller

import (
	"errors"
	"sync/atomic"
	"testing"
)

func TestWavesStopAfterTheOneThatFails(t *testing.T) {
	refused := errors.New("refused")
	items := make([]int, 100)
	for n := range items {
		items[n] = n
	}
	for _, c := range []struct{ width, failing, want int }{{0, 5, 6}, {8, 0, 1}, {8, 4, 7}, {8, 16, 23}, {8, -1, 100}} {
		var done atomic.Int32
		err := inWaves(items, c.width, func(n int) error {
			if done.Add(1); n == c.failing {
				return refused
			}
			return nil
		})
		if int(done.Load()) != c.want || errors.Is(err, refused) != (c.failing >= 0) {
			t.Errorf("%+v: %d were done, with error %v", c, done.Load(), err)
		}
	}
}
