package rules

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/muster/muster/internal/mapi/conditions"
)

// BrakeConfig tunes the brake. When many Nodes go dark together the fault is probably
// not theirs, so the brake stops repairs. The first Nodes of an outage look like any that
// fail alone, so it also lets only a few repairs be under way until one has shown a result.
type BrakeConfig struct {
	Enabled bool
	// Threshold is the percentage of dark Nodes above which repairs stop.
	Threshold int
	// Burst is how many repairs may be outstanding. That many dark Nodes never stop
	// repairs, so a small fleet still heals.
	Burst int
	// Window is the least time for which a repair is outstanding, and how long the last
	// Nodes get to come back from an outage.
	Window time.Duration
}

// An Outage lasts from when the threshold is passed until Nodes stop coming back. If it
// ended at the threshold, the slowest to recover would all be overdue. Zero means none.
type Outage struct {
	// Dark is the number of dark Nodes when it was last over the threshold.
	Dark int `json:"dark,omitempty"`
	// Fewest is the least number of dark Nodes since it fell below the threshold,
	// and Ends is a Window after that was reached. Until then both are zero.
	Fewest int       `json:"fewest,omitempty"`
	Ends   time.Time `json:"ends,omitzero"`
}

// A scope is the Machines of one zone or, without one, of all. With checked, it is only
// those that a health check covers.
type scope struct {
	zone    string
	checked bool
}

// darkness counts a scope's Machines that may work. The dark have a Node in trouble that
// the cloud does not explain. The repaired were part of the same outage, and are gone.
type darkness struct{ joined, dark, repaired int }

func (d darkness) over(config BrakeConfig) bool {
	affected := d.dark + d.repaired
	return d.dark > config.Burst && affected*100 > max(d.joined, affected)*config.Threshold
}

// scopesOf returns the scopes that hold a Machine.
func scopesOf(zone string, checked bool) []scope {
	scopes := []scope{{}}
	if checked {
		scopes = append(scopes, scope{checked: true})
	}
	if zone != "" {
		for _, s := range scopes {
			scopes = append(scopes, scope{zone, s.checked})
		}
	}
	return scopes
}

func (g *Gate) countDarkness() map[scope]darkness {
	if g.darkness != nil {
		return g.darkness
	}
	g.darkness = map[scope]darkness{}
	for _, m := range g.in.Machines {
		if m.deleting() || !m.mayWork() {
			continue
		}
		for _, s := range scopesOf(m.zone(), m.Checked) {
			d := g.darkness[s]
			if d.joined++; !m.Healthy {
				d.dark++
			}
			g.darkness[s] = d
		}
	}
	for _, c := range g.ledger.Claims {
		if _, stays := g.staying(c); stays || !g.outstanding(c) {
			continue
		}
		for _, s := range scopesOf(c.Zone, c.Cause == HealthCheck) {
			d := g.darkness[s]
			d.repaired++
			g.darkness[s] = d
		}
	}
	return g.darkness
}

func (g *Gate) followOutages() {
	counts, zones := g.countDarkness(), map[string]Outage{}
	g.ledger.Outage = g.follow(g.ledger.Outage, counts[scope{checked: true}])
	for s, d := range counts {
		if s.checked && s.zone != "" {
			zones[s.zone] = g.follow(g.ledger.ZoneOutages[s.zone], d)
		}
	}
	maps.DeleteFunc(zones, func(_ string, o Outage) bool { return o == Outage{} })
	g.ledger.ZoneOutages = zones
}

// follow brings an outage up to date with its Nodes and the time.
func (g *Gate) follow(o Outage, d darkness) Outage {
	switch {
	case !g.in.Brake.Enabled || d.dark == 0:
		return Outage{}
	case d.over(g.in.Brake):
		return Outage{Dark: d.dark}
	case o == Outage{}:
		return o
	case o.Dark > 0 && d.dark >= o.Dark:
		// The fleet has grown, but no Node has come back.
		return o
	case o.Ends.IsZero() || d.dark < o.Fewest:
		o = Outage{Fewest: d.dark, Ends: g.in.Now.Add(g.in.Brake.Window).UTC()}
	}
	if g.due(o.Ends) {
		return Outage{}
	}
	return o
}

func tooManyNodesDark(g *Gate, r Request) *Wait {
	if r.Lost {
		return nil
	}
	return g.stop(r, "", g.ledger.Outage)
}

// A zone that is cut off is too small a part of the fleet to pass the threshold. A Machine
// there that never joined may go, for its replacement may be placed elsewhere.
func tooManyNodesDarkInZone(g *Gate, r Request) *Wait {
	if !r.mayWork() || r.zone() == "" {
		return nil
	}
	return g.stop(r, r.zone(), g.ledger.ZoneOutages[r.zone()])
}

// stop holds a repair during an outage. The ledger follows only the Nodes that health
// checks cover, so a Machine that none covers is judged by all Nodes as well.
func (g *Gate) stop(r Request, zone string, recorded Outage) *Wait {
	if !g.in.Brake.Enabled || !r.Cause.repairs() {
		return nil
	}
	nodes := "Nodes"
	if zone != "" {
		nodes += " in zone " + zone
	}
	switch d := g.countDarkness()[scope{zone, r.Checked}]; {
	case d.over(g.in.Brake) || recorded.Dark > 0:
		return &Wait{conditions.BrakeEngaged,
			fmt.Sprintf("%d of %d %s are unhealthy at once, so the fault is probably not theirs; "+
				"only Machines whose instance is gone or reclaimed are remediated. If the others are really lost, delete them yourself", d.dark, d.joined, nodes)}
	case !g.due(recorded.Ends):
		return &Wait{conditions.BrakeEngaged, fmt.Sprintf("%s are recovering from an outage; the last %d have until %s",
			nodes, d.dark, stamp(recorded.Ends))}
	}
	return nil
}

// braked reports whether a request needs a place in the burst. A Machine that is lost, or
// that never had a ready Node, has no work to lose.
func (g *Gate) braked(r Request) bool {
	return g.in.Brake.Enabled && r.Cause.repairs() && r.mayWork() && !g.unproven(r.Machine)
}

// outstanding reports whether a claim takes a place in the burst.
func (g *Gate) outstanding(c Claim) bool {
	return c.Braked && (c.Open || g.in.Now.Before(c.At.Add(g.in.Brake.Window)))
}

func tooManyRepairsOutstanding(g *Gate, r Request) *Wait {
	if !g.braked(r) {
		return nil
	}
	var taken int
	var open []Claim
	var next time.Time
	for _, c := range g.ledger.Claims {
		switch {
		//plant:shared-burst
		case !g.outstanding(c):
			continue
		//plant:own-claim
		case c.UID == r.UID && c.Open:
			// A retry has its place already.
			return nil
		case c.Open:
			open = append(open, c)
		case next.IsZero():
			next = c.At.Add(g.in.Brake.Window)
		}
		taken++
	}
	config := g.in.Brake
	switch {
	case taken < config.Burst:
		return nil
	case len(open) < config.Burst:
		g.due(next)
		return &Wait{conditions.BrakeEngaged,
			fmt.Sprintf("at most %d Machines are remediated in %s, in case more Nodes follow; the next may go at %s",
				config.Burst, config.Window, stamp(next))}
	}
	return &Wait{conditions.BrakeEngaged, fmt.Sprintf("at most %d repairs may be outstanding, and these are: %s. "+
		"Mend what keeps Nodes from becoming ready, or scale down the set that lacks one. The brake never holds a Machine that you delete yourself",
		config.Burst, g.describe(open))}
}

// zoneUnproven notices a zone that goes dark one Node at a time. Replacements that join
// elsewhere end their repairs, and say nothing of the zone.
func zoneUnproven(g *Gate, r Request) *Wait {
	if !g.braked(r) || r.zone() == "" {
		return nil
	}
	var lastJoin time.Time
	for _, m := range g.in.Machines {
		if m.zone() == r.zone() && conditions.NodeIsReady(m.Node) && m.Node.CreationTimestamp.After(lastJoin) {
			lastJoin = m.Node.CreationTimestamp.Time
		}
	}
	var ends []time.Time
	for _, c := range g.ledger.Claims {
		if end := c.At.Add(Memory); c.Braked && !c.InPlace && c.Zone == r.zone() && c.UID != r.UID &&
			lastJoin.Before(c.At.Truncate(time.Second)) && g.in.Now.Before(end) {
			ends = append(ends, end)
		}
	}
	if len(ends) < g.in.Brake.Burst {
		return nil
	}
	until := ends[len(ends)-g.in.Brake.Burst]
	g.due(until)
	return &Wait{conditions.BrakeEngaged,
		fmt.Sprintf("%d Machines in zone %s were just remediated, and no Node has joined there since, "+
			"so the zone may be cut off; the next may go when one does, or at %s", len(ends), r.zone(), stamp(until))}
}

// maxNamed keeps the way out within a message's length, whatever the burst.
const maxNamed = 4

func (g *Gate) describe(open []Claim) string {
	var parts []string
	for _, c := range open[:min(len(open), maxNamed)] {
		state := "was deleted at %s, and no replacement has joined"
		if _, stays := g.staying(c); stays && c.InPlace {
			state = "went to external remediation at %s, and has not recovered"
		} else if stays {
			state = "was due for deletion at %s"
		}
		parts = append(parts, "Machine "+c.Machine+" "+fmt.Sprintf(state, stamp(c.At)))
	}
	if more := len(open) - maxNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}
