package rules

import (
	"errors"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

func off(r *rig)     { r.Enabled = false }
func there(r *rig)   { r.ask(authority.ClusterAPI) }
func back(r *rig)    { r.ask(authority.MachineAPI) }
func silence(r *rig) { r.silent = true }
func noCRDs(r *rig)  { r.Unreadable = &meta.NoKindMatchError{} }
func azure(r *rig)   { r.respec("AWSMachineProviderConfig", "AzureMachineProviderSpec") }
func blocker(r *rig) { r.respec(`"ami"`, `"deviceIndex":1,"ami"`) }
func migrating(r *rig) {
	r.until(func() bool { return r.Machine.Status.AuthoritativeAPI == authority.Migrating })
}

func at(stage launchrecord.Stage) func(*rig) { return func(r *rig) { r.record(stage, nil) } }

func born(change func(*launchrecord.Record)) func(*rig) {
	return func(r *rig) { r.record(launchrecord.Born, change) }
}

var (
	running = (*rig).running
	theirs  = (*rig).theirs
	settle  = (*rig).settle
	withSet = (*rig).withSet
)

func play(t *testing.T, steps ...func(*rig)) *rig {
	t.Helper()
	r := newRig(t)
	for _, step := range steps {
		step(r)
	}
	r.settle()
	return r
}

type steps = []func(*rig)

func TestWhereAMachineComesToRest(t *testing.T) {
	stranger := func(annotations map[string]string) func(*rig) {
		return func(r *rig) {
			r.Twin = &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: annotations}}
			r.Twin.Spec.ClusterName = "prod"
			r.Twin.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{
				APIGroup: "infrastructure.cluster.x-k8s.io",
				Kind:     "AWSMachine",
				Name:     "a",
			}
		}
	}
	for name, c := range map[string]struct {
		steps
		want, says string
	}{
		"ordinary":                 {steps{running}, "MachineAPI ResourceSynchronized -", ""},
		"handed over":              {steps{theirs}, "ClusterAPI ResourceSynchronized -", ""},
		"handed back":              {steps{theirs, back}, "MachineAPI ResourceSynchronized -", ""},
		"born there":               {steps{there}, "ClusterAPI ResourceSynchronized -", ""},
		"cancelled":                {steps{running, there, migrating, back}, "MachineAPI ResourceSynchronized -", ""},
		"blocked in the middle":    {steps{running, there, migrating, blocker}, "MachineAPI FailedToConvertMAPIMachineToCAPI FailedToConvertMAPIMachineToCAPI", "deviceIndex"},
		"born blocked":             {steps{there, blocker}, "ClusterAPI FailedToConvertMAPIMachineToCAPI -", "deviceIndex"},
		"born blocked, taken back": {steps{there, blocker, settle, back}, "MachineAPI FailedToConvertMAPIMachineToCAPI -", "deviceIndex"},

		"launch open":    {steps{at(launchrecord.Open), settle, there}, "MachineAPI ResourceSynchronized InstanceUnsettled", "launch is under way"},
		"not yet seen":   {steps{at(launchrecord.Launched), settle, there}, "MachineAPI ResourceSynchronized InstanceUnsettled", "launch is under way"},
		"launch refused": {steps{at(launchrecord.Closed), settle, there}, "ClusterAPI ResourceSynchronized -", ""},
		"lost":           {steps{at(launchrecord.Lost), settle, there}, "MachineAPI ResourceSynchronized HandOverBlocked", "has failed"},
		"record unreadable": {steps{running, func(r *rig) { r.Machine.Annotations[launchrecord.Annotation] = "{" }, there},
			"MachineAPI ResourceSynchronized HandOverBlocked", "cannot be read"},
		"launched in another account": {steps{running, born(func(i *launchrecord.Record) { i.Account.Credentials.Name = "other" }), there},
			"MachineAPI ResourceSynchronized HandOverBlocked", "another account"},
		"still behind a load balancer": {steps{running, born(func(i *launchrecord.Record) { i.Memberships = []string{"network/web"} }), there},
			"MachineAPI ResourceSynchronized HandOverBlocked", "network/web"},
		"not provisioned there": {steps{there, settle, back}, "ClusterAPI ResourceSynchronized InstanceUnsettled", "has not provisioned"},

		"nobody there":   {steps{silence, running, there}, "MachineAPI ResourceSynchronized TwinUnseen", "AWSMachine does not report"},
		"will not pause": {steps{theirs, silence, back}, "Migrating ResourceSynchronized TwinNotPaused", "does not report Paused"},
		"stale Paused":   {steps{running, silence, there, settle, back}, "Migrating ResourceSynchronized TwinNotPaused", "Paused=False"},
		"Paused of an older generation": {steps{running, silence, func(r *rig) { r.Twin.Generation++ }, there},
			"MachineAPI ResourceSynchronized TwinUnseen", "Cluster API Machine"},
		"will not pause, cancelled": {steps{theirs, silence, back, settle, there}, "ClusterAPI ResourceSynchronized -", ""},

		"off":                  {steps{off, running}, "MachineAPI - -", ""},
		"off, asked":           {steps{off, running, there}, "MachineAPI MirroringOff MirroringOff", "--cluster-api"},
		"off, born there":      {steps{off, there}, "ClusterAPI MirroringOff -", "--cluster-api"},
		"off, taken back":      {steps{off, there, settle, back}, "MachineAPI - -", ""},
		"turned off":           {steps{running, off}, "MachineAPI - -", ""},
		"turned off, leaving":  {steps{running, there, migrating, off}, "MachineAPI MirroringOff MirroringOff", ""},
		"turned off, theirs":   {steps{theirs, off, back}, "ClusterAPI MirroringOff MirroringOff", "needs that flag"},
		"turned off and on":    {steps{running, off, settle, func(r *rig) { r.Enabled = true }, there}, "ClusterAPI ResourceSynchronized -", ""},
		"off, the original's":  {steps{off, there, func(r *rig) { addFinalizer(r.Machine, Finalizer) }}, "ClusterAPI - -", ""},
		"another namespace":    {steps{func(r *rig) { r.Machine.Namespace = "team" }, there}, "ClusterAPI MirroringOff -", "only namespace machines"},
		"twins moved":          {steps{theirs, func(r *rig) { r.Namespace, r.Twin, r.Infra = "other", nil, nil }}, "ClusterAPI MirroringOff -", "in namespace twins"},
		"not installed":        {steps{noCRDs, running}, "MachineAPI - -", ""},
		"not installed, asked": {steps{noCRDs, there}, "ClusterAPI ClusterAPINotInstalled -", "not installed"},
		"forbidden":            {steps{theirs, func(r *rig) { r.Unreadable = errors.New("forbidden") }, back}, "ClusterAPI ClusterAPIUnreadable ClusterAPIUnreadable", "forbidden"},
		"no converter":         {steps{azure}, "MachineAPI - -", ""},
		"no converter, asked":  {steps{azure, there}, "ClusterAPI NoConverter -", ""},
		"no Cluster":           {steps{func(r *rig) { r.Cluster = nil }, there}, "ClusterAPI ClusterMissing -", "twins/prod does not exist"},
		"no InfraCluster":      {steps{func(r *rig) { r.InfraCluster = nil }, there}, "ClusterAPI ClusterMissing -", "has no AWSCluster"},
		"no user data":         {steps{func(r *rig) { r.UserData.Source = nil }, there}, "ClusterAPI UserDataMissing -", "machines/join"},
		"no control plane":     {steps{func(r *rig) { r.NoControlPlane = true }, theirs}, "ClusterAPI ResourceSynchronized -", "neither drains"},

		"a namesake":         {steps{stranger(nil)}, "MachineAPI TwinConflict -", "not this one's"},
		"another Muster's":   {steps{stranger(map[string]string{PairAnnotation: "team"}), there}, "ClusterAPI TwinConflict -", "not this one's"},
		"another's instance": {steps{func(r *rig) { r.SameProviderID = []string{"machines/b"} }, there}, "ClusterAPI TwinConflict -", "machines/b"},
	} {
		t.Run(name, func(t *testing.T) {
			m := play(t, c.steps...).Machine
			said := conditions.Get(m.Status.Conditions, conditions.Synchronized).Message +
				conditions.Get(m.Status.Conditions, conditions.HandedOver).Message
			if got := summary(m); got != c.want || !strings.Contains(said, c.says) {
				t.Errorf("got %s: %s\nwant %s: …%s…", got, said, c.want, c.says)
			}
		})
	}
}

func TestWhatIsLeftAfterADeletion(t *testing.T) {
	own := func(r *rig) { remove(r.Machine) }
	twin := func(r *rig) { remove(r.Twin) }
	ownSet := func(r *rig) { remove(r.set.Set) }
	twinSet := func(r *rig) { remove(r.set.Twin) }
	setThere := func(r *rig) { r.set.Set.Spec.AuthoritativeAPI = authority.ClusterAPI }
	musterEnds := func(r *rig) {
		removeFinalizers(r.Machine, func(f string) bool { return f == machinev1.MachineFinalizer })
	}
	theyEnd := func(r *rig) {
		remove(r.Infra)
		removeFinalizers(r.Infra, isClusterAPIFinalizer)
		r.settle()
		removeFinalizers(r.Twin, isClusterAPIFinalizer)
	}
	// A deleted object is in brackets.
	for name, c := range map[string]struct {
		steps
		want string
	}{
		"ours, in progress":                      {steps{running, own}, "(Machine) (twin) infra"},
		"ours, through the twin":                 {steps{running, twin}, "(Machine) (twin) infra"},
		"ours, ended":                            {steps{running, own, settle, musterEnds}, ""},
		"ours, while leaving":                    {steps{running, there, migrating, own, settle, musterEnds}, ""},
		"ours, flag off":                         {steps{running, off, own, musterEnds}, "twin infra"},
		"ours, flag on again":                    {steps{running, off, own, musterEnds, settle, func(r *rig) { r.Enabled = true }}, ""},
		"theirs, in progress":                    {steps{theirs, own}, "(Machine) (twin) infra"},
		"theirs, ended":                          {steps{theirs, twin, settle, theyEnd}, ""},
		"theirs, coming back":                    {steps{theirs, back, migrating, own, settle, theyEnd}, ""},
		"theirs, twin forced":                    {steps{theirs, own, func(r *rig) { r.Twin, r.Infra = nil, nil }}, "(Machine)"},
		"the Cluster":                            {steps{running, func(r *rig) { remove(r.Cluster) }, twin}, "Machine"},
		"the Cluster, which awaits its Machines": {steps{running, func(r *rig) { remove(r.Cluster) }}, "Machine"},
		"the Cluster, since made again":          {steps{running, twin, func(r *rig) { r.Cluster.UID = "another" }}, "Machine twin infra"},
		"a twin, while the flag was off":         {steps{running, off, settle, twin, func(r *rig) { r.Enabled = true }}, "Machine twin infra"},
		"the Machine API":                        {steps{theirs, func(r *rig) { r.APIBeingRemoved = true }, own}, "twin infra"},
		"the namespace":                          {steps{running, func(r *rig) { r.APIBeingRemoved, r.InfraCluster = true, nil }, twin}, "Machine"},

		"our set":                       {steps{withSet, running, ownSet}, "Machine twin infra"},
		"its mirror":                    {steps{withSet, running, twinSet}, "Machine twin infra set twinSet template"},
		"its mirror, in the foreground": {steps{withSet, running, twinSet, twin}, "Machine twin infra set twinSet template"},
		"their set":                     {steps{withSet, theirs, setThere, settle, twinSet}, "Machine twin infra (set) (twinSet) template"},
		"their set, ended": {steps{withSet, theirs, setThere, settle, twinSet, settle, func(r *rig) { removeFinalizers(r.set.Twin, isClusterAPIFinalizer) }},
			"Machine twin infra"},
		"their mirror":                    {steps{withSet, theirs, setThere, settle, ownSet}, "Machine twin infra twinSet template"},
		"their mirror, in the foreground": {steps{withSet, theirs, setThere, settle, ownSet, own}, "twin infra twinSet template"},
		"their mirror, in the foreground, while the Machine comes back": {
			steps{withSet, theirs, setThere, settle, silence, back, settle, ownSet, own}, "twin infra twinSet template"},
	} {
		t.Run(name, func(t *testing.T) {
			r := play(t, c.steps...)
			left := slices.Concat(
				present("Machine", r.Machine),
				present("twin", r.Twin),
				present("infra", r.Infra),
				present("set", r.set.Set),
				present("twinSet", r.set.Twin),
				slices.Repeat([]string{"template"}, len(r.set.Templates)),
			)
			if got := strings.Join(left, " "); got != c.want {
				t.Errorf("left %q, want %q", got, c.want)
			}
			if r.Enabled && r.Machine == nil && r.Twin != nil && (paused(r.Twin) || paired(r.Twin) || paused(r.Infra)) {
				t.Errorf("the twin is left with %v and %v", r.Twin.Annotations, r.Twin.Finalizers)
			}
		})
	}
}

func TestAFinalizerThatClusterAPIRestoresIsRemovedAgain(t *testing.T) {
	unpaired := func(r *rig) {
		r.withSet()
		r.theirs()
		r.set.Set.Spec.AuthoritativeAPI = authority.ClusterAPI
		r.settle()
		remove(r.set.Set)
		remove(r.Machine)
		r.settle()
	}
	restored := func(r *rig) {
		for _, o := range []Object{r.Twin, r.Infra, r.set.Twin} {
			addFinalizer(o, Finalizer)
		}
	}
	namesake := func(r *rig) { r.Machine = newRig(r.t).Machine }
	deletion := func(r *rig) { remove(r.Twin); remove(r.Infra); remove(r.set.Twin) }
	strangers := func(r *rig) {
		for _, o := range []Object{r.Twin, r.Infra, r.set.Twin} {
			o.SetAnnotations(nil)
		}
	}
	anotherMuster := func(r *rig) { r.MachineNamespace = "team" }
	for name, c := range map[string]struct {
		steps
		stays bool
	}{
		"at once":                 {steps{unpaired, restored}, false},
		"after a deletion":        {steps{unpaired, restored, deletion}, false},
		"beside a new namesake":   {steps{unpaired, restored, namesake, deletion}, false},
		"not on the original's":   {steps{unpaired, restored, strangers}, true},
		"not on another Muster's": {steps{unpaired, restored, anotherMuster}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := play(t, c.steps...)
			for _, o := range []Object{r.Twin, r.Infra, r.set.Twin} {
				if paired(o) != c.stays {
					t.Errorf("%T has the finalizers %v", o, o.GetFinalizers())
				}
			}
		})
	}
}

func present[T any, P interface {
	*T
	Object
}](name string, o P) []string {
	switch {
	case o == nil:
		return nil
	case deleted(o):
		return []string{"(" + name + ")"}
	}
	return []string{name}
}

func TestDeletingAMirrorSetOrphansTheMachines(t *testing.T) {
	r := play(t, withSet, running, func(r *rig) { r.set.Set.Spec.AuthoritativeAPI = authority.ClusterAPI }, settle)
	remove(r.set.Set)
	r.until(func() bool { return r.set.Set == nil })
	if len(r.Machine.OwnerReferences) > 0 {
		t.Errorf("the collector would delete a Machine owned by %v", r.Machine.OwnerReferences)
	}
}

func TestASetWaitsForAMachineThatHasNoTwin(t *testing.T) {
	r := play(
		t,
		func(r *rig) { r.withSet(); r.Twin, r.Infra = nil, nil },
		blocker,
		func(r *rig) { r.set.Set.Spec.AuthoritativeAPI = authority.ClusterAPI },
	)
	if got := summary(r.set.Set); got != "MachineAPI ResourceSynchronized MembersNotMirrored" {
		t.Errorf("got %s", got)
	}
	r.respec("", "")
	if r.settle(); summary(r.set.Set) != "ClusterAPI ResourceSynchronized -" ||
		!metav1.IsControlledBy(r.Twin, r.set.Twin) {
		t.Errorf("got %s, and a twin owned by %v", summary(r.set.Set), r.Twin.OwnerReferences)
	}
}

func TestASetWaitsWhileItsTemplateWouldChangeAMachine(t *testing.T) {
	for name, edit := range map[string]func(*machinev1.MachineSpec){
		"taint": func(s *machinev1.MachineSpec) {
			s.Taints = []corev1.Taint{{Key: "new", Effect: corev1.TaintEffectNoExecute}}
		},
		"hook": func(s *machinev1.MachineSpec) {
			s.LifecycleHooks.PreDrain = []machinev1.LifecycleHook{{Name: "new", Owner: "me"}}
		},
	} {
		r := play(t, withSet, running)
		edit(&r.set.Set.Spec.Template.Spec)
		r.set.Set.Spec.AuthoritativeAPI = authority.ClusterAPI
		if r.settle(); summary(r.set.Set) != "MachineAPI ResourceSynchronized HandOverBlocked" {
			t.Errorf("with a new %s, got %s", name, summary(r.set.Set))
		}
		edit(&r.Machine.Spec)
		if r.settle(); summary(r.set.Set) != "ClusterAPI ResourceSynchronized -" {
			t.Errorf("once the Machine has the %s, got %s", name, summary(r.set.Set))
		}
	}
}

func TestAnEditRemakesTheInfraMachineAndTheTemplate(t *testing.T) {
	r := play(t, withSet, running)
	before := r.Infra.UID
	r.respec("m6i.large", "m6i.xlarge")
	r.set.Set.Spec.Template.Spec.ProviderSpec = r.Machine.Spec.ProviderSpec
	r.settle()
	spec := string(r.Infra.Spec)
	if r.Infra.UID == before || !strings.Contains(spec, "xlarge") || !strings.Contains(spec, providerID) ||
		!pausedByMuster(r.Infra) {
		t.Errorf("got InfraMachine %+v", r.Infra)
	}
	if len(r.set.Templates) != 1 || !strings.Contains(string(r.set.Template.Spec), "xlarge") {
		t.Errorf("got templates %+v", r.set.Templates)
	}
}

func TestARunningSetKeepsWhatItForcesOnAMirror(t *testing.T) {
	r := play(t, withSet, running, func(r *rig) { r.set.Set.Spec.AuthoritativeAPI = authority.ClusterAPI })
	r.set.Twin.Spec.Template.Labels["tier"], r.Machine.Labels["tier"] = "theirs", "ours"
	if r.settle(); r.Twin.Labels["tier"] != "theirs" || r.Machine.Labels["tier"] != "ours" {
		t.Errorf("the Machine has %v, and its twin %v", r.Machine.Labels, r.Twin.Labels)
	}
}

func TestWhatClusterAPILaunchedComesBackWithAFinalizerAndNoOldRecord(t *testing.T) {
	r := play(t, at(launchrecord.Closed), settle, there)
	r.Twin.Spec.ProviderID, r.Twin.Status.Initialization.InfrastructureProvisioned = providerID, new(true)
	back(r)
	r.settle()
	if m := r.Machine; !authority.OfMachine(m).Ours() || mapi.ProviderID(m) != providerID ||
		annotated(m, launchrecord.Annotation) ||
		!hasFinalizer(m, machinev1.MachineFinalizer) {
		t.Errorf("got %s with %q, %v and %v", summary(m), mapi.ProviderID(m), m.Annotations, m.Finalizers)
	}
}

func TestUserData(t *testing.T) {
	r := play(t, there)
	if got := r.UserData.Copy.Data; string(got["value"]) != `{"ignition":{}}` || string(got["format"]) != "ignition" {
		t.Errorf("copied %q", got)
	}
	r.UserData.Source.Data["userData"] = []byte("#cloud-config")
	if r.settle(); string(r.UserData.Copy.Data["format"]) != "cloud-config" {
		t.Errorf("after an edit, copied %q", r.UserData.Copy.Data)
	}
	r.UserData.Copy = &corev1.Secret{Data: map[string][]byte{"value": []byte("theirs")}}
	if r.settle(); string(r.UserData.Copy.Data["value"]) != "theirs" {
		t.Error("somebody else's Secret was overwritten")
	}
}

// The AWS provider reads the Secret on every pass, and without the key it never terminates the instance.
func TestASecretWithoutAValueMattersEvenToAMachineThatHasItsInstance(t *testing.T) {
	r := play(t, running, there)
	r.UserData.Copy.Data = nil
	if r.settle(); len(r.UserData.Copy.Data["value"]) == 0 {
		t.Error("Muster's own copy was not repaired")
	}
	r = play(t, running)
	r.UserData.Copy = &corev1.Secret{Data: map[string][]byte{"userData": []byte("theirs")}}
	there(r)
	if r.settle(); summary(r.Machine) != "MachineAPI UserDataMissing UserDataMissing" {
		t.Errorf("with somebody else's Secret, got %s", summary(r.Machine))
	}
	r.UserData = UserData{}
	if r.settle(); summary(r.Machine) != "ClusterAPI ResourceSynchronized -" {
		t.Errorf("with no Secret at all, got %s", summary(r.Machine))
	}
}

func TestARefusedWriteIsReportedAndBlocksNoCancellation(t *testing.T) {
	r := play(t, running)
	there(r)
	migrating(r)
	r.Infra = nil
	refuse := func() string {
		in := r.MachinePair
		in.RefusedWrite = &RefusedWrite{DecideMachine(in).Writes[0], errors.New("denied")}
		return summary(DecideMachine(in).Writes[0].To)
	}
	if got := refuse(); got != "Migrating FailedToUpdateCAPIInfraMachine FailedToUpdateCAPIInfraMachine" {
		t.Errorf("got %s", got)
	}
	if back(r); refuse() != "MachineAPI AuthoritativeAPIChanged -" {
		t.Errorf("cancelled, got %s", refuse())
	}
}

func TestAStatusThatKeepsMovingDoesNotSilenceAHandOver(t *testing.T) {
	r := play(t, silence, running)
	there(r)
	for n := range 5 {
		r.Machine.Status.LastUpdated = new(metav1.Unix(int64(n), 0))
		r.step()
	}
	if got := summary(r.Machine); got != "MachineAPI ResourceSynchronized TwinUnseen" {
		t.Errorf("got %s", got)
	}
}
