package sim

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/plan"
	"github.com/muster/muster/internal/tools/yamlfile"
	"github.com/muster/muster/test/sim/apimodel"
)

// This file holds muster plan to what the real controllers then do. It judges by the stored objects alone.

var planSeeds = flag.Uint64("plan-seeds", 60, "how many seeds to plan, and then to run")

func TestThePlanIsWhatTheControllerThenDoes(t *testing.T) {
	t.Parallel()
	seen, caught := map[string]int{}, map[string]int{}
	var failed int
	for n := range *planSeeds {
		trial := runPlanTrial(*first + n)
		report := trial.plan(func(*plan.Snapshot) {})
		if wrong := trial.refute(report); len(wrong) > 0 {
			t.Errorf("replay with -run='^%s$' -plan-seeds=1 -first=%d\n%s\n\n%s\n\n%s", t.Name(), *first+n,
				strings.Join(wrong, "\n"), trial.script, report.Text())
			if failed++; failed == *failures {
				return
			}
		}
		for _, s := range report.Sets {
			for _, m := range s.Machines {
				seen[string(m.Action)]++
			}
			for _, w := range s.Waits {
				seen[w.Rule]++
			}
		}
		for name, blind := range wrongPlans {
			if caught[name] == 0 && len(trial.refute(trial.plan(blind))) > 0 {
				caught[name]++
			}
		}
	}
	t.Logf("the plans had %v", seen)
	if *planSeeds < 60 {
		return
	}
	for _, kind := range []string{
		"Create", "Replace", "Remove", "Update", "Hold", "LeaveOutdated", "Keep",
		"Canary", "Frozen", "OutsideWindow", "BudgetSpent",
	} {
		if seen[kind] == 0 {
			t.Errorf("no plan had %s, so the seeds prove nothing about it", kind)
		}
	}
	for name := range wrongPlans {
		if caught[name] == 0 {
			t.Errorf("no seed refutes a plan that %s", name)
		}
	}
}

// wrongPlans hide something from a plan, to show that the comparison can fail.
var wrongPlans = map[string]func(*plan.Snapshot){
	"ignores pods":     func(s *plan.Snapshot) { s.Pods = nil },
	"ignores a freeze": func(s *plan.Snapshot) { s.Namespaces[namespace].Ledger.Freeze = nil },
	"ignores budgets":  func(s *plan.Snapshot) { s.Namespaces[namespace].Budgets = nil },
	"ignores policies": func(s *plan.Snapshot) { s.Namespaces[namespace].Policies = nil },
	"mistakes the order of removal": func(s *plan.Snapshot) {
		for _, node := range s.Nodes {
			node.CreationTimestamp = metav1.NewTime(s.Now.Add(epoch.Sub(node.CreationTimestamp.Time)))
		}
	},
}

// A planTrial is one fleet, with what became of it with some manifests and without them.
type planTrial struct {
	script        script
	manifests     []byte
	snapshot      func() *plan.Snapshot
	providers     cloud.Providers
	with, without *aftermath
}

func runPlanTrial(seed uint64) planTrial {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 29))}
	trial := planTrial{script: d.fleetToPlan()}
	start := func() *world {
		w := newWorld(trial.script)
		w.tracing = *planSeeds == 1
		w.play()
		return w
	}
	// A seed fixes a run, so both worlds are the same until one gets the manifests.
	w, twin := start(), start()
	defer w.close()
	defer twin.close()
	trial.providers = cloud.Providers{provider{w.processes[0]}}
	edits := d.editsOf(w)
	trial.snapshot, trial.manifests = w.snapshot(), edits.manifests()
	trial.with = w.follow(edits.apply)
	trial.without = twin.follow(func(*world) {})
	return trial
}

func (t planTrial) plan(blind func(*plan.Snapshot)) plan.Report {
	objects := yamlfile.Read([]string{yamlfile.Stdin}, bytes.NewReader(t.manifests))
	manifests, err := plan.ReadManifests(objects, plan.Scope{Namespace: namespace}, t.providers)
	must(err)
	snapshot := t.snapshot()
	blind(snapshot)
	report, err := plan.Run(snapshot, manifests, plan.Options{Providers: t.providers, Horizon: plan.DefaultHorizon})
	must(err)
	return report
}

// fleetToPlan returns a script without faults. It ends with a fleet that has holds, and may have work under way.
func (d *dice) fleetToPlan() script {
	s := script{flavour: oneOf(d, flavours...), jitter: d.Uint64N(1000)}
	// With a wrong clock, a drain would wait for a pod's protection after its end.
	s.steps = []step{at(0, act(func(w *world) { w.processes[0].skew = 0 }, "the controller's clock is set right"))}
	d.names = fleetNames[:1+d.IntN(3)]
	for _, name := range d.names {
		set := d.fleetSet(name)
		set.policy = d.plannedPolicy()
		// The Machines differ in age, so that the order of removal is no accident.
		s.steps = append(s.steps, at(0, addSet(set)), at(12*time.Second, scaleSet(name, set.replicas+d.Int32N(3))))
		if d.IntN(6) == 0 {
			s.steps = append(s.steps, at(time.Second, act(func(w *world) { remove(w.policies, name) },
				"a user deletes the policy %s", name)))
		}
	}
	if d.IntN(2) == 0 {
		s.steps = append(s.steps, at(0, applyBudget("first", d.plannedBudget())))
	}
	const settled = 30 * time.Second
	for range d.IntN(5) {
		lasting := oneOf(d, 0, 0, 70*time.Second)
		s.steps = append(s.steps, at(settled, oneOf(d,
			d.toMember(protect(oneOf(d, onItself, onNode, onPod), lasting)), d.toMember(protect(onPod, lasting)),
			freezeDeletions(lasting), d.toMember(markForReplacement), retype("medium", d.known()),
			d.toMember(func(name string) action {
				return onMachine(name, func(w *world, m *machinev1.Machine) { remove(w.api.Pods, nodeNameOf(m)) },
					"the pod on %s ends")
			}))))
	}
	if d.IntN(4) == 0 {
		s.steps = append(s.steps, at(settled, retype("medium", d.names...)))
	}
	s.steps = append(s.steps, at(settled, act(func(*world) {}, "the fleet has settled")))
	return s
}

func (d *dice) plannedPolicy() policySpec {
	spec := d.fleetSet("").policy
	spec.SyncNodeMetadata = d.IntN(2) == 0
	if r := spec.Rollout; r != nil {
		// With maxAge the fleet would never come to rest.
		r.MaxAge, r.ProgressDeadlineSeconds, r.Paused = "", 0, d.IntN(8) == 0
	}
	return spec
}

func (d *dice) plannedBudget() budgetSpec {
	spec := d.budget()
	spec.Windows = oneOf(d, nil, nil, []v1alpha1.Window{windowEvery(0, 1, "20s")})
	if d.IntN(8) == 0 {
		spec.MaxDisrupted = atMost("0")
	}
	return spec
}

// edits are the objects as a pull request would have them.
type edits struct {
	sets     []*machinev1.MachineSet
	policies []*policy
	budgets  []*budget
	// protected is the Machine that a manifest protects, or nil.
	protected *machinev1.Machine
}

func (d *dice) editsOf(w *world) (e edits) {
	for _, name := range d.names {
		set := apimodel.Copy(w.api.Sets.Find(name))
		for range d.IntN(4) {
			oneOf(d, d.setEdits()...)(set)
		}
		if spec := templateOf(set); spec.Type == "medium" && templateOf(w.api.Sets.Find(name)).Type == "medium" {
			// This takes back a rollout that is under way.
			spec.Type = "small"
			setSpec(&set.Spec.Template.Spec, spec)
		}
		e.sets = append(e.sets, set)
		if d.IntN(3) == 0 {
			e.policies = append(e.policies, &policy{ObjectMeta: named(name), Spec: d.plannedPolicy()})
		}
	}
	if d.IntN(5) == 0 {
		set := apimodel.Copy(e.sets[0])
		set.ObjectMeta, set.Status = named("new"), machinev1.MachineSetStatus{}
		set.Spec.Selector.MatchLabels[mapi.SetLabel], set.Spec.Template.Labels[mapi.SetLabel] = "new", "new"
		e.sets = append(e.sets, set)
	}
	if d.IntN(3) == 0 {
		e.budgets = append(e.budgets, &budget{ObjectMeta: named(oneOf(d, "first", "second")), Spec: d.plannedBudget()})
	}
	if m := oneOf(d, w.api.Machines.Items...); d.IntN(4) == 0 {
		e.protected = apimodel.Copy(m)
		metav1.SetMetaDataAnnotation(&e.protected.ObjectMeta, mapi.DoNotDisruptAnnotation, "a manifest")
	}
	// The stored objects were applied too, so that a manifest can remove their fields.
	for _, set := range w.api.Sets.Items {
		annotate(w.api.Sets, set.Name, corev1.LastAppliedConfigAnnotation, setManifest(set))
	}
	for _, p := range w.policies.Items {
		annotate(w.policies, p.Name, corev1.LastAppliedConfigAnnotation, policyManifest(p))
	}
	for _, b := range w.budgets.Items {
		annotate(w.budgets, b.Name, corev1.LastAppliedConfigAnnotation, budgetManifest(b))
	}
	return e
}

func (d *dice) setEdits() []func(*machinev1.MachineSet) {
	newType := func(set *machinev1.MachineSet) {
		spec := templateOf(set)
		spec.Type = d.instanceType()
		setSpec(&set.Spec.Template.Spec, spec)
	}
	resize := func(set *machinev1.MachineSet) {
		set.Spec.Replicas, set.Spec.DeletePolicy = new(d.Int32N(6)), oneOf(d, "", "Oldest", "Newest")
	}
	return []func(*machinev1.MachineSet){
		newType, newType, newType, resize, resize,
		func(set *machinev1.MachineSet) { set.Spec.Template.Spec.Labels = map[string]string{"team": "ml"} },
		func(set *machinev1.MachineSet) {
			set.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectPreferNoSchedule}}
		},
	}
}

func manifestOf[S any](apiVersion, kind, name string, annotations map[string]string, spec S) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":%s,"spec":%s}`+"\n",
		apiVersion, kind, asJSON(metav1.ObjectMeta{Name: name, Annotations: annotations}), asJSON(spec))
}

func setManifest(s *machinev1.MachineSet) string {
	return manifestOf(machinev1.GroupVersion.String(), "MachineSet", s.Name, nil, s.Spec)
}

func policyManifest(p *policy) string {
	return manifestOf(v1alpha1.GroupVersion.String(), "MachineSetPolicy", p.Name, nil, p.Spec)
}

func budgetManifest(b *budget) string {
	return manifestOf(v1alpha1.GroupVersion.String(), "MachineDisruptionBudget", b.Name, nil, b.Spec)
}

func (e edits) manifests() []byte {
	var out bytes.Buffer
	for _, s := range e.sets {
		out.WriteString(setManifest(s))
	}
	for _, p := range e.policies {
		out.WriteString(policyManifest(p))
	}
	for _, b := range e.budgets {
		out.WriteString(budgetManifest(b))
	}
	if m := e.protected; m != nil {
		out.WriteString(manifestOf(machinev1.GroupVersion.String(), "Machine", m.Name, m.Annotations, m.Spec))
	}
	return out.Bytes()
}

func (e edits) apply(w *world) {
	for _, set := range e.sets {
		if w.api.Sets.Find(set.Name) == nil {
			must(errorOf(w.api.Sets.Create(set)))
		}
		edit(w.api.Sets, set.Name, func(stored *machinev1.MachineSet) { stored.Spec = set.Spec })
	}
	for _, p := range e.policies {
		if w.policies.Find(p.Name) == nil {
			must(errorOf(w.policies.Create(p)))
		}
		edit(w.policies, p.Name, func(stored *policy) { stored.Spec = p.Spec })
	}
	for _, b := range e.budgets {
		applyBudget(b.Name, b.Spec).do(w)
	}
	if m := e.protected; m != nil {
		annotate(w.api.Machines, m.Name, mapi.DoNotDisruptAnnotation, m.Annotations[mapi.DoNotDisruptAnnotation])
	}
}

// snapshot returns a function that gives a new copy of the cluster as it is now.
func (w *world) snapshot() func() *plan.Snapshot {
	now, ledger := w.time(), w.ledgers.Find(disruptionrules.LedgerName)
	sets, machines, policies, budgets := copies(w.api.Sets.Items), copies(w.api.Machines.Items),
		copies(w.policies.Items), copies(w.budgets.Items)
	nodes, pods := copies(w.api.Nodes.Items), copies(w.api.Pods.Items)
	return func() *plan.Snapshot {
		return &plan.Snapshot{
			Now: now, Nodes: copies(nodes), Pods: pods,
			HasSecret: func(cloud.SecretRef) (bool, error) { return true, nil },
			Namespaces: map[string]*plan.Namespace{namespace: {
				Sets: sets, Machines: machines, Policies: policies, Budgets: budgets,
				Ledger: disruptionrules.Decode(namespace, ledger),
			}},
		}
	}
}

func copies[P apimodel.Object](objects []P) (copied []P) {
	for _, o := range objects {
		copied = append(copied, apimodel.Copy(o))
	}
	return copied
}

// An aftermath is what became of a fleet.
type aftermath struct {
	// before and after have the Machines by name. A Machine that has gone is in after as it was when deleted.
	before, after map[string]*machinev1.Machine
	sets          map[string]*machinev1.MachineSet
	// replacedAtPause counts, for each set whose canary paused it, the Machines in before that it had replaced by then.
	replacedAtPause map[string]int
	// violation describes a broken invariant, or is empty.
	violation string
}

// follow makes a change, and runs the world until it rests. It resumes each rollout that pauses for a canary.
func (w *world) follow(change func(*world)) *aftermath {
	a := &aftermath{
		before: map[string]*machinev1.Machine{}, sets: map[string]*machinev1.MachineSet{},
		replacedAtPause: map[string]int{},
	}
	for _, m := range w.api.Machines.Items {
		a.before[m.Name] = m
	}
	a.after = maps.Clone(a.before)
	lastChange := w.now
	w.api.Machines.Watch(func(c apimodel.Change[*machinev1.Machine]) {
		if c.New != nil && (c.Old == nil || c.Old.DeletionTimestamp == nil) {
			a.after[c.New.Name] = c.New
		}
		// Other writes need not end, because a held Machine's condition follows each window.
		if c.New == nil || c.Old == nil || c.New.DeletionTimestamp != nil {
			lastChange = w.now
		}
	})
	change(w)
	// The quiet outlasts a closed window, and a hold that has an end, each with a poll.
	for w.violation == nil && w.now-lastChange < 100*time.Second {
		w.runFor(2 * time.Second)
		for _, p := range w.policies.Items {
			state := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.UpToDate)
			if state == nil || !strings.Contains(state.Message, "pauseAfter") ||
				state.ObservedGeneration != p.Generation {
				continue
			}
			if _, noted := a.replacedAtPause[p.Name]; !noted {
				a.replacedAtPause[p.Name] = len(a.namesIn(p.Name, a.replaced))
			}
			promote(p.Name).do(w)
		}
	}
	for _, set := range w.api.Sets.Items {
		a.sets[set.Name] = set
	}
	if w.tracing {
		fmt.Printf("%s\n\n", strings.Join(w.trace, "\n"))
	}
	if w.violation != nil {
		a.violation = fmt.Sprintf("%v\n%s", w.violation, w.shortTrace())
	}
	return a
}

// namesIn returns a set's Machines in before that keep accepts.
func (a *aftermath) namesIn(set string, keep func(name string) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.before)), func(name string) bool {
		return a.before[name].Labels[mapi.SetLabel] != set || !keep(name)
	})
}

func (a *aftermath) replaced(name string) bool {
	m := a.after[name]
	cause := m.Annotations[machinesetrules.ReplacedAnnotation]
	return m.DeletionTimestamp != nil && cause != "" && cause != string(disruptionrules.Surge)
}

// fateOf words what became of a Machine as promisedFate does.
func (a *aftermath) fateOf(name string) string {
	was, is := a.before[name], a.after[name]
	switch {
	case a.replaced(name):
		return "Replace for " + is.Annotations[machinesetrules.ReplacedAnnotation]
	case is.DeletionTimestamp != nil:
		return "Remove"
	}
	template := a.sets[is.Labels[mapi.SetLabel]].Spec.Template.Spec
	metadata := func(spec machinev1.MachineSpec) string { return fmt.Sprint(spec.Labels["team"], spec.Taints) }
	protection := func(m *machinev1.Machine) string { return m.Annotations[mapi.DoNotDisruptAnnotation] }
	var changes []string
	if was, is := specOf(is).Type, decodeSpec(template.ProviderSpec.Value.Raw).Type; was != is {
		changes = append(changes, "providerSpec.type: "+was+" -> "+is)
	}
	return stays(changes, metadata(is.Spec) != metadata(template),
		metadata(was.Spec) != metadata(is.Spec) || protection(was) != protection(is))
}

func stays(typeChange []string, otherMetadata, changedInPlace bool) string {
	return fmt.Sprintf("stays, outdated in %q, with outdated metadata %t, changed in place %t",
		typeChange, otherMetadata, changedInPlace)
}

func promisedFate(m plan.Machine) string {
	switch m.Action {
	case plan.Remove:
		return "Remove"
	case plan.Replace:
		return "Replace for " + m.Cause
	}
	var typeChange []string
	var otherMetadata bool
	for _, f := range m.Fields {
		if f.Path == "providerSpec.type" {
			typeChange = append(typeChange, f.String())
		}
		otherMetadata = otherMetadata || !strings.HasPrefix(f.Path, "providerSpec")
	}
	return stays(typeChange, otherMetadata, len(m.InPlace) > 0)
}

// added counts a set's Machines that are new, and stay.
func (a *aftermath) added(set string) (n int) {
	for name, m := range a.after {
		if a.before[name] == nil && m.DeletionTimestamp == nil && m.Labels[mapi.SetLabel] == set {
			n++
		}
	}
	return n
}

// refute returns each thing that the plan says and that did not happen, or that happened and it does not say.
func (t planTrial) refute(report plan.Report) (wrong []string) {
	if v := cmp.Or(t.with.violation, t.without.violation); v != "" {
		return []string{v}
	}
	for _, name := range slices.Sorted(maps.Keys(t.with.sets)) {
		s := plan.Set{Name: name}
		if n := slices.IndexFunc(report.Sets, func(s plan.Set) bool { return s.Name == name }); n >= 0 {
			s = report.Sets[n]
		}
		for _, problem := range slices.Concat(t.refuteFates(s), t.refuteWaits(s), t.refuteCauses(s)) {
			wrong = append(wrong, name+": "+problem)
		}
	}
	return wrong
}

func (t planTrial) refuteFates(s plan.Set) (wrong []string) {
	promised := map[string]plan.Machine{}
	var unnamed, undecided []string
	var created int
	for _, m := range s.Machines {
		if promised[m.Name] = m; m.Action == plan.Create {
			created++
		} else if m.Name == "" {
			unnamed = append(unnamed, promisedFate(m))
		}
	}
	for _, name := range t.with.namesIn(s.Name, func(string) bool { return true }) {
		got, want := t.with.fateOf(name), promisedFate(promised[name])
		if s.Undecided != nil && slices.Contains(s.Undecided.Machines, name) {
			undecided = append(undecided, got)
		} else if got != want {
			wrong = append(wrong, fmt.Sprintf("the plan for %s is %q, and its fate %q", name, want, got))
		}
	}
	for len(unnamed) < len(undecided) {
		unnamed = append(unnamed, promisedFate(plan.Machine{}))
	}
	slices.Sort(unnamed)
	if slices.Sort(undecided); !slices.Equal(unnamed, undecided) {
		wrong = append(wrong, fmt.Sprintf("the plan for the undecided is %q, and their fates %q", unnamed, undecided))
	}
	replaced := t.with.namesIn(s.Name, func(name string) bool {
		return t.with.before[name].DeletionTimestamp == nil && t.with.replaced(name)
	})
	if got := t.with.added(s.Name); got != s.Launches || created != max(got-len(replaced), 0) {
		wrong = append(wrong, fmt.Sprintf("the plan has %d launches with %d additions, and %d new Machines replaced %d",
			s.Launches, created, got, len(replaced)))
	}
	return wrong
}

func (t planTrial) refuteWaits(s plan.Set) (wrong []string) {
	promised := -1
	for _, w := range s.Waits {
		if w.Canary != nil {
			promised = w.Canary.Before
		}
	}
	got, paused := t.with.replacedAtPause[s.Name]
	// If protection holds all that is left, the status may name either wait, and a resume changes nothing.
	heldAnyway := promised < 0 && got == len(t.with.namesIn(s.Name, t.with.replaced)) &&
		slices.ContainsFunc(s.Machines, func(m plan.Machine) bool { return m.Action == plan.Hold })
	if !paused || heldAnyway {
		got = -1
	}
	if got != promised {
		wrong = append(wrong, fmt.Sprintf("the plan's canary replaces %d, and the real one %d", promised, got))
	}
	for _, m := range s.Machines {
		for _, w := range m.Waits {
			if is := t.with.after[m.Name]; is != nil && is.DeletionTimestamp != nil &&
				is.DeletionTimestamp.Time.Before(w.Until) {
				wrong = append(wrong, fmt.Sprintf("%s went before the end of %+v", m.Name, w))
			}
		}
	}
	return wrong
}

// refuteCauses compares what the plan says would happen without the manifests with the world that never got them.
func (t planTrial) refuteCauses(s plan.Set) (wrong []string) {
	for _, m := range s.Machines {
		if t.without.before[m.Name] == nil {
			continue
		}
		without := t.without.fateOf(m.Name)
		if m.Anyway && without != promisedFate(m) {
			wrong = append(wrong, fmt.Sprintf("without the manifests the fate of %s is %q", m.Name, without))
		}
		if m.Action == plan.Keep && t.without.after[m.Name].DeletionTimestamp == nil {
			wrong = append(wrong, fmt.Sprintf("%s stays without the manifests too", m.Name))
		}
		if m.Action == plan.Remove && !m.Anyway && without == "Remove" {
			wrong = append(wrong, fmt.Sprintf("%s is removed without the manifests too", m.Name))
		}
	}
	return wrong
}
