package planted_test

// mirrorBugs are for the runs with Cluster API to catch.
var mirrorBugs = []bug{
	{"a hand-back is not sealed", []edit{
		{"clusterapi/rules/handover.go", "if s.Source() == authority.ClusterAPI {\n\t\t\tp.seal()", "if false {\n\t\t\tp.seal()"},
	}},
	{"a hand-back does not wait for Paused", []edit{
		{"mapi/authority/handover.go", "case s.Twin == TwinHeld:", "case false:"},
	}},
	{"a launch in flight is handed over", []edit{
		{"clusterapi/rules/machine.go", "return cmp.Or(p.launchUnsettled(), p.twinUnseen())", "return cmp.Or(p.twinUnseen())"},
	}},
	{"a mirror set takes the Machines with it", []edit{
		{"clusterapi/rules/machine_deletion.go", "case !deleted(p.own) && p.twinCollected():", "case false:"},
	}},
}
