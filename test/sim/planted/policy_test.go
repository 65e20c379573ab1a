package planted_test

var policyBugs = []bug{
	{"a cache decides whether there is a policy", []edit{
		{"machineset/controller/gather.go", "r.API.FreshMachineSet, r.Policies.FreshPolicy", "r.API.FreshMachineSet, r.Policies.Policy"},
	}},
	{"a draining Machine takes no room", []edit{
		{"machineset/rules/policy_rollout.go", "room-s.leaving-len(s.warned)", "room"},
	}},
	{"an unproved template may use maxUnavailable", []edit{
		{"machineset/rules/policy_rollout.go", "case surge == 0 && len(updated) == 0:", "case surge >= 0:"},
	}},
	{"a Machine falls back with a launch under way", []edit{
		{"machineset/rules/policy_member.go", "record.Stage == intent.Closed ||", "record.Stage == intent.Closed || record.Stage == intent.Launched ||"},
	}},
}
