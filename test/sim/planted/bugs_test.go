package planted_test

var bugs = []bug{
	// The five founding reports.
	{"the two states disagree", []edit{
		{"machine/rules/status.go", "delete(p.m.Annotations, StateAnnotation)", ""},
		{"machine/rules/status.go", `if next.State != "" {`, `if next.State != "" && p.m.Annotations[StateAnnotation] == "" {`},
	}},
	{"a dead instance stays Running", []edit{
		{"machine/rules/status.go", "case p.intent.Stage == intent.Lost:", "case false:"},
		{"machine/rules/status.go", "case i != nil && (!failed || !i.Ended()):",
			"case failed:\nreturn p.Subject.status.State\ncase i != nil:"},
	}},
	{"a stopped instance shows as running", []edit{
		{"machine/rules/status.go", "case i != nil && (!failed || !i.Ended()):",
			"case i != nil && i.State == cloud.Stopped:\nreturn p.Subject.status.State\ncase i != nil && (!failed || !i.Ended()):"},
	}},
	{"a stale pass launches a second instance", []edit{
		{"machine/controller/reconciler.go", "if s.outdates(m.ResourceVersion) {", "if false {"},
		{"machine/controller/apply.go", startLaunch, ""},
		{"machine/controller/apply.go", "s.superseded = nil", "s.superseded = nil\n" + startLaunch},
		{"machine/controller/launch.go", sendLaunch, "request.Token += c.SendBy.String()\n" + sendLaunch},
	}},
	{"a Cluster API Machine is provisioned", []edit{
		{"mapi/authority/authority.go", "return Verdict{spec}", "return Verdict{}"},
	}},

	// The launch protocol.
	{"each attempt has a fresh token", []edit{
		{"machine/controller/launch.go", sendLaunch, "if c.Launch.Sends > 1 {\nrequest.Token += c.SendBy.String()\n}\n" + sendLaunch},
	}},
	{"a write has no precondition", []edit{
		{"machine/controller/apply.go", "if stored, err = r.API.PatchMachine(ctx, m, &next); err != nil {",
			"if stored, err = r.API.FreshMachine(ctx, keyOf(m)); err != nil {\nreturn err\n}\n" +
				"if stored, err = r.API.PatchMachine(ctx, stored, &next); err != nil {"},
	}},
	{"one read closes an unanswered launch", []edit{
		{"machine/rules/observe.go", "case p.neverCame(ref):", "case p.Sighting.Absences[ref].Missed:"},
	}},
	{"a refusal speaks for an earlier send", []edit{
		{"machine/rules/observe.go", " && launch.Sends == 1:", ":"},
	}},
	{"a launch is sent after its window", []edit{
		{"machine/controller/launch.go", "case !r.Scheduler.Now().Before(c.SendBy):", "case false:"},
	}},
	{"the original's launch is not waited for", []edit{
		{"machine/rules/subject.go", "case hasFinalizer(m) && !found && !Unlaunched(m):", "case false:"},
	}},

	// Batches.
	{"a batch's members all take its first instance", []edit{
		{"cloud/instance.go", " && r.Position == i.Position", ""},
	}},
	{"a batch without an answer counts as unfilled", []edit{
		{"machine/batch/send.go", "case err != nil:", "case false && err != nil:"},
	}},

	// Doubt.
	{"one empty read is trusted", []edit{
		{"machine/rules/absence.go", "case !p.readable() || kubelet == alive || kubelet == undecided:", "case a.Missed:\nreturn true\ncase !p.readable():"},
	}},
	{"a living kubelet counts for nothing", []edit{
		{"machine/rules/kubelet.go", "verdict = alive", "verdict = silent"},
		{"machine/rules/subject.go", "KubeletLives: memory.lease.renewed", "KubeletLives: false"},
	}},
	{"any credentials are believed", []edit{
		{"cloud/inventory/absence.go", "return q.Confirmed ||", "return true ||"},
	}},
	{"an account that looks empty gets a launch", []edit{
		{"machine/rules/living.go", "\taccountLooksEmpty,\n", ""},
	}},
	{"a failed read counts as an empty one", []edit{
		{"cloud/inventory/read.go", "listed, err = account.List(ctx, inv.key.Cluster)", "listed, _ = account.List(ctx, inv.key.Cluster)"},
		{"cloud/inventory/read.go", "found, err = s.lookUp(", "found, _ = s.lookUp("},
	}},
	{"absence is timed on the wall clock", []edit{
		{"cloud/inventory/absence.go", "min(max(at.Sub(t.missedAt), 0), maxGap)", "at.Round(0).Sub(t.missedAt.Round(0))"},
	}},
	{"a copy owns the instance that it names", []edit{
		{"machine/rules/observe.go", `p.contest = p.contestant(); p.contest != ""`, "false"},
	}},

	// Deletion.
	{"the finalizer goes with an intent open", []edit{
		{"machine/rules/deletion.go", "case intent.Open, intent.Unsure:", "case intent.Unsure:"},
	}},
	{"an accepted termination counts as done", []edit{
		{"machine/launchrecord/intent.go", "h.End == Absent || h.End == Terminated", `h.End != ""`},
	}},
	{"a refused launch keeps its side resources", []edit{
		{"machine/rules/launch.go", "p.intent.SideResources = p.intent.SideResources || p.Subject.spec.SideResources", ""},
		{"machine/rules/observe.go", "p.intent.Launch.Choices = nil", "p.intent.Launch.Choices, p.intent.SideResources = nil, p.Subject.spec.SideResources"},
	}},
	{"absence alone releases the finalizer", []edit{
		{"machine/rules/terminate.go", "(!p.addressable(h) || slices", "(true || slices"},
		{"machine/rules/terminate.go", "p.familiar() && p.addressable(h) &&", "false &&"},
	}},
	{"a launch follows its finalizer at once", []edit{
		{"machine/rules/finalizer.go", "p.due(p.Memory.finalizerSeen.Add(p.Config.DeleteWindow))", "true"},
	}},
	{"the drain is skipped", []edit{
		{"machine/rules/deletion.go", "\tnodeUndrained,\n", ""},
	}},

	// Authority, conditions and sets.
	{"a cache decides who has authority", []edit{
		{"machine/controller/perform.go", "!authority.OfMachine(fresh).Ours()", "!authority.OfMachine(m).Ours()"},
	}},
	{"Paused is set with a call in flight", []edit{
		{"machine/rules/lifecycle.go", "if !p.Busy {", "if true {"},
	}},
	{"an unreadable cloud sets no condition", []edit{
		{"machine/rules/status.go", "c = conditions.Unknown(conditions.Ready, w.reason, w.message)", "return"},
	}},
	{"a set counts from its cache", []edit{
		{"machineset/controller/gather.go", "r.Policies.FreshPolicy, r.API.FreshMachinesOfSet", "r.Policies.FreshPolicy, r.API.MachinesOfSet"},
	}},
}

const (
	startLaunch = "r.start(ctx, m, s, plan.Calls, func(op lifecycle.Op) bool { return op == lifecycle.Launch })"
	sendLaunch  = "answer(account.Launch(ctx, request))"
)
