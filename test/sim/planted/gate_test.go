package planted_test

var gateBugs = []bug{
	{"a repair counts for its window alone", []edit{
		{"disruption/rules/claim.go", "c.Open = c.Braked || c.ControlPlane", "c.Open = c.ControlPlane"},
	}},
	{"a replacement need not join", []edit{
		{"disruption/rules/claim.go", "c.precedes(m.Machine) && conditions.NodeIsReady(m.Node) &&", "c.precedes(m.Machine) &&"},
	}},
	{"each set has a burst of its own", []edit{
		{"disruption/rules/brake.go", "case !g.outstanding(c):", "case !g.outstanding(c) || c.Owner != r.owner():"},
	}},
	{"repairs go on while the cloud cannot launch", []edit{
		{"disruption/rules/gate.go", "\treplacementCannotLaunch,\n", ""},
	}},
	{"a deletion goes ahead without its claim", []edit{
		{"disruption/ledger/ledger.go", "return failure(\"write\", err)", "return nil"},
	}},
	{"a set that lacks nothing keeps its claims open", []edit{
		{"disruption/rules/claim.go", "return max(vacant, 0)", "return max(vacant, len(claims))"},
	}},
}
