package rules

import (
	"time"
)

// An Outage lasts from when the brake's threshold is passed until Nodes stop coming back. If it
// ended at the threshold, the slowest Nodes to recover would all be overdue for repair at once.
// The zero value means that there is no outage.
type Outage struct {
	// Unhealthy is the number of unhealthy Nodes when that number was last over the threshold.
	Unhealthy int `json:"dark,omitempty"`
	// Fewest is the lowest number of unhealthy Nodes since the number fell below the threshold,
	// and Ends is one Window after Fewest was reached. Both are zero until the number falls.
	Fewest int       `json:"fewest,omitempty"`
	Ends   time.Time `json:"ends,omitzero"`
}

// A scope is a group of Machines whose Nodes are counted together.
type scope struct {
	// zone is empty for all zones.
	zone string
	// checked narrows the scope to the Machines that a health check covers.
	checked bool
}

// scopesOf returns every scope that a Machine belongs to.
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

// nodeCounts describe one scope.
type nodeCounts struct {
	// joined counts the Machines that have joined, and whose instance is not known to be lost.
	joined int
	// unhealthy counts those of the joined Machines that are not healthy.
	unhealthy int
	// repaired counts the Machines that outstanding repairs deleted, perhaps in the same outage.
	repaired int
}

func (n nodeCounts) overThreshold(config BrakeConfig) bool {
	affected := n.unhealthy + n.repaired
	return n.unhealthy > config.Burst && affected*100 > max(n.joined, affected)*config.Threshold
}

// countNodes counts every scope on its first call, and returns the same counts after that.
func (g *Gate) countNodes() map[scope]nodeCounts {
	if g.cachedNodeCounts != nil {
		return g.cachedNodeCounts
	}
	counts := map[scope]nodeCounts{}
	for _, m := range g.in.Machines {
		if m.deleting() || !m.mayWork() {
			continue
		}
		for _, s := range scopesOf(m.zone(), m.Checked) {
			n := counts[s]
			n.joined++
			if !m.Healthy {
				n.unhealthy++
			}
			counts[s] = n
		}
	}
	for _, c := range g.ledger.Claims {
		if _, stays := g.staying(c); stays || !g.outstanding(c) {
			continue
		}
		for _, s := range scopesOf(c.Zone, c.Cause == HealthCheck) {
			n := counts[s]
			n.repaired++
			counts[s] = n
		}
	}
	g.cachedNodeCounts = counts
	return counts
}

// updateOutages brings the ledger's outages up to date, and asks for a pass when each will end.
func (g *Gate) updateOutages() {
	counts := g.countNodes()
	g.ledger.Outage = g.nextOutage(g.ledger.Outage, counts[scope{checked: true}])
	g.requeueAt(g.ledger.Outage.Ends)

	zones := map[string]Outage{}
	for s, n := range counts {
		if !s.checked || s.zone == "" {
			continue
		}
		if o := g.nextOutage(g.ledger.ZoneOutages[s.zone], n); o != (Outage{}) {
			zones[s.zone] = o
			g.requeueAt(o.Ends)
		}
	}
	g.ledger.ZoneOutages = zones
}

// nextOutage returns what becomes of an outage, given its scope's Nodes and the time.
func (g *Gate) nextOutage(o Outage, n nodeCounts) Outage {
	switch {
	case !g.in.Brake.Enabled || n.unhealthy == 0:
		return Outage{}
	case n.overThreshold(g.in.Brake):
		return Outage{Unhealthy: n.unhealthy}
	case o == Outage{}:
		return o
	case o.Unhealthy > 0 && n.unhealthy >= o.Unhealthy:
		// The fleet has grown, but no Node has come back.
		return o
	case o.Ends.IsZero() || n.unhealthy < o.Fewest:
		o = Outage{Fewest: n.unhealthy, Ends: g.in.Now.Add(g.in.Brake.Window).UTC()}
	}
	if g.reached(o.Ends) {
		return Outage{}
	}
	return o
}
