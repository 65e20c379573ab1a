package rules

// Differences says how each member that is out of date differs from the template,
// by name. It decides nothing, and needs no Nodes.
func Differences(in Input) map[string]string {
	s, differences := &steward{Input: in}, map[string]string{}
	if s.accept() {
		s.survey()
	}
	for _, m := range s.all {
		if m.outdated != "" {
			differences[m.Machine.Name] = m.outdated
		}
	}
	return differences
}
