package sdkutil

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"github.com/muster/muster/internal/cloud"
)

const cacheSize = 4096

// A Cache keeps a bounded number of values, each for a fixed time. It is safe for concurrent use.
type Cache[V any] struct {
	ttl     time.Duration
	now     func() time.Time
	entries *lru.Cache
	flights singleflight.Group
}

type entry[V any] struct {
	value   V
	expires time.Time
}

// NewCache returns an empty cache that tells the time by now.
func NewCache[V any](ttl time.Duration, now func() time.Time) *Cache[V] {
	return &Cache[V]{ttl: ttl, now: now, entries: lru.New(cacheSize)}
}

// Get returns the value, unless it is missing or has expired.
func (c *Cache[V]) Get(key string) (value V, ok bool) {
	stored, _ := c.entries.Get(key)
	if e, ok := stored.(entry[V]); ok && c.now().Before(e.expires) {
		return e.value, true
	}
	return value, false
}

// Put stores a value.
func (c *Cache[V]) Put(key string, value V) { c.entries.Add(key, entry[V]{value, c.now().Add(c.ttl)}) }

// Drop forgets a value.
func (c *Cache[V]) Drop(key string) { c.entries.Remove(key) }

// Load returns the cached value, or fetches it. Concurrent callers share one fetch. A failure is not cached.
func (c *Cache[V]) Load(ctx context.Context, key string, fetch func() (V, error)) (V, error) {
	value, ok := c.Get(key)
	if ok {
		return value, nil
	}
	flight := c.flights.DoChan(key, func() (any, error) {
		// singleflight runs this in a goroutine of its own, where a panic ends the process.
		fetched, err := cloud.Guarded(fetch)
		if err == nil {
			c.Put(key, fetched)
		}
		return fetched, err
	})
	select {
	case result := <-flight:
		value, _ = result.Val.(V)
		return value, result.Err
	case <-ctx.Done():
		return value, cloud.Errorf(cloud.Blocked, "look up %s: no answer in time", key)
	}
}
