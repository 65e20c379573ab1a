package cloudsim

// A CallCount counts the calls of one action. Unlike the log of calls, it never drops old calls.
type CallCount struct {
	Calls int `json:"calls"`
	// Mutating and Throttled are subsets of Calls.
	Mutating  int `json:"mutating"`
	Throttled int `json:"throttled"`
}

// Plus returns the sum of two counts.
func (t CallCount) Plus(u CallCount) CallCount {
	return CallCount{t.Calls + u.Calls, t.Mutating + u.Mutating, t.Throttled + u.Throttled}
}

// Minus returns what t has counted since u.
func (t CallCount) Minus(u CallCount) CallCount {
	return CallCount{t.Calls - u.Calls, t.Mutating - u.Mutating, t.Throttled - u.Throttled}
}

type callCountKey struct {
	account Account
	action  string
}

func (m *Model) count(c Call) {
	key := callCountKey{c.Account, c.Action}
	t := m.callCounts[key]
	t.Calls++
	if c.Mutating {
		t.Mutating++
	}
	if c.Fault == Throttle {
		t.Throttled++
	}
	m.callCounts[key] = t
}

// CallCounts counts, by action, the calls to the accounts that keep accepts.
func (m *Model) CallCounts(keep func(Account) bool) map[string]CallCount {
	m.mu.Lock()
	defer m.mu.Unlock()
	out := map[string]CallCount{}
	for key, t := range m.callCounts {
		if keep(key.account) {
			out[key.action] = out[key.action].Plus(t)
		}
	}
	return out
}
