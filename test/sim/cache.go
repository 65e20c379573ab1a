package sim

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/test/sim/apimodel"
)

// A cache is one process's informer for one kind. Each follows the server at its
// own pace, so two kinds can be seen in either order.
type cache[P apimodel.Object] struct {
	apimodel.Table[P]
	p        *process
	handlers []func(loop.Change)
	// coming holds the changes that are on their way, in order.
	coming []delivery[P]
}

type delivery[P apimodel.Object] struct {
	apimodel.Change[P]
	due time.Duration
	// relisted says that it comes in a list, which skips the states in between.
	relisted bool
}

// cacheTrouble delays the changes to one kind that are made until a time. Without
// a lag, the watch is broken until then.
type cacheTrouble struct{ until, lag time.Duration }

// newCache starts as far behind as the server that it lists from.
func newCache[P apimodel.Object](p *process, kind *apimodel.Kind[P]) *cache[P] {
	c := &cache[P]{Table: apimodel.Table[P]{Resource: kind.Resource}, p: p}
	for _, change := range kind.History {
		if d := c.route(change); d.relisted || d.due <= p.w.now {
			c.Apply(change)
		} else {
			c.expect(d)
		}
	}
	kind.Watch(func(change apimodel.Change[P]) {
		if !p.dead {
			c.expect(c.route(change))
		}
	})
	return c
}

// subscribe implements feed.
func (c *cache[P]) subscribe(changed func(loop.Change)) {
	c.handlers = append(c.handlers, changed)
	for _, o := range c.Items {
		changed(loop.Change{New: o})
	}
}

// watch calls handle for every object, and then for both sides of every change.
func (c *cache[P]) watch(handle func(P)) {
	c.subscribe(func(change loop.Change) {
		for _, o := range []loop.Object{change.Old, change.New} {
			if o != nil {
				handle(o.(P))
			}
		}
	})
}

func (c *cache[P]) route(change apimodel.Change[P]) delivery[P] {
	w := c.p.w
	d := delivery[P]{Change: change, due: change.At.Sub(epoch) + w.cacheLag}
	if slices.ContainsFunc(w.processes, func(p *process) bool { return p.deposed && !p.dead }) {
		// Two leaders undo each other's writes until their reads agree. That takes time.
		d.due += 100 * time.Millisecond
	}
	switch trouble := w.cacheTrouble[c.Resource]; {
	case w.now >= trouble.until:
	case trouble.lag > 0:
		d.due += trouble.lag
	default:
		d.due, d.relisted = trouble.until, true
	}
	return d
}

func (c *cache[P]) expect(d delivery[P]) {
	c.coming = append(c.coming, d)
	c.p.after(d.due-c.p.w.now, c.catchUp)
}

// catchUp takes in the changes that have arrived.
func (c *cache[P]) catchUp() {
	var none P
	var merged []apimodel.Change[P]
	for ; len(c.coming) > 0 && c.coming[0].due <= c.p.w.now; c.coming = c.coming[1:] {
		d := c.coming[0]
		c.Apply(d.Change)
		n := slices.IndexFunc(merged, func(m apimodel.Change[P]) bool {
			return d.relisted && m.Object() != none && m.Object().GetName() == d.Object().GetName()
		})
		if n >= 0 {
			merged[n].New = d.New
		} else {
			merged = append(merged, d.Change)
		}
	}
	for _, change := range merged {
		var event loop.Change
		if change.Old != none {
			event.Old = change.Old
		}
		if change.New != none {
			event.New = change.New
		}
		if event.Object() == nil {
			// The object came and went while the watch was broken.
			continue
		}
		for _, changed := range c.handlers {
			changed(event)
		}
	}
}
