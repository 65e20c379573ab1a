package sdkutil

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/cloud"
)

func TestInTokenDir(t *testing.T) {
	for file, want := range map[string]bool{
		"/tokens/token": true, "/slashed/token": true,
		"": false, "token": false, "relative/token": false, "/tokens": false, "/tokens/..": false,
		"/tokens/../tokens/token": false, "/tokens/below/token": false, "/tokens-of-others/token": false,
	} {
		if got := InTokenDir(file, []string{"/tokens", "/slashed/", "relative", ""}); got != want {
			t.Errorf("InTokenDir(%q) = %v", file, got)
		}
	}
}

func TestTakeTurnLeavesHalfOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for wait, want := range map[time.Duration]bool{4 * time.Second: true, 6 * time.Second: false} {
			limiter := rate.NewLimiter(rate.Every(wait), 1)
			limiter.Allow()
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			if got := TakeTurn(ctx, "call", limiter) == nil; got != want {
				t.Errorf("with a wait of %v in 10s, got %v", wait, got)
			}
			cancel()
		}
	})
}

func TestACacheKeepsAnswersForAWhileAndNoFailure(t *testing.T) {
	now, fetches := time.Now(), 0
	c := NewCache[int](time.Minute, func() time.Time { return now })
	for _, step := range []struct {
		after time.Duration
		err   error
		want  int
	}{{0, errors.New("refused"), 1}, {0, nil, 2}, {59 * time.Second, nil, 2}, {time.Second, nil, 3}} {
		now = now.Add(step.after)
		got, err := c.Load(t.Context(), "key", func() (int, error) { fetches++; return fetches, step.err })
		if got != step.want || !errors.Is(err, step.err) {
			t.Errorf("at %+v, got %d, %v", step, got, err)
		}
	}
	for n := range cacheSize {
		c.Put(strconv.Itoa(n), n)
	}
	if _, kept := c.Get("key"); kept {
		t.Error("a full cache kept its oldest value")
	}
}

func TestACallerSharesAFetchAndKeepsItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, answer := NewCache[int](time.Minute, time.Now), make(chan int)
		defer close(answer)
		go func() { _, _ = c.Load(t.Context(), "key", func() (int, error) { return <-answer, nil }) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := c.Load(ctx, "key", func() (int, error) { return 1, nil })
		if e := cloud.Classify(err); e == nil || e.Class != cloud.Blocked {
			t.Errorf("got %v, want it Blocked behind the first fetch", err)
		}
	})
}
