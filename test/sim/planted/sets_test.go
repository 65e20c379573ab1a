package planted_test

var setBugs = []bug{
	{"a scale-down does not ask which Machines work", []edit{
		{"machineset/rules/removal.go", "return cmp.Compare(a.activity, b.activity)", "return 0"},
	}},
	{"a restored Machine is as good as its stand-in", []edit{
		{"machineset/rules/removal.go", "\tstandInsFirst,\n", ""},
	}},
	{"a set counts only what its selector matches", []edit{
		{"machineset/rules/members.go", "case owner.UID == set.UID:\n\t\t\treturn true", "case owner.UID == set.UID:\n\t\t\treturn selector.Matches(labels.Set(m.Labels))"},
	}},
}
