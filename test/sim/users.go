package sim

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/sim/apimodel"
)

// it stands for the Machine that the trapped request concerns.
const it = "that Machine"

// onMachine is an action on a Machine that exists. The format's first verb is its name.
func onMachine(name string, do func(*world, *machinev1.Machine), format string, args ...any) action {
	return act(func(w *world) {
		name := name
		if name == it && w.call != nil {
			name = w.call.subject
		}
		if m := w.api.Machines.Find(name); m != nil {
			do(w, m)
		}
	}, format, append([]any{name}, args...)...)
}

// editMachine is onMachine for a change to metadata or spec.
func editMachine(name string, change func(*machinev1.Machine), format string, args ...any) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) { edit(w.api.Machines, m.Name, change) }, format,
		args...)
}

// create stores a Machine unless the name is taken.
func (w *world) create(m *machinev1.Machine) bool {
	if w.api.Machines.Find(m.Name) != nil {
		return false
	}
	// Only the latest Machine of a name is restored.
	delete(w.backups, m.Name)
	must(errorOf(w.api.Machines.Create(m)))
	return true
}

func create(name string) action {
	return act(func(w *world) {
		m := w.newMachine(name)
		machinerules.AddFinalizerAtCreation(m, cloud.Providers{provider{w.processes[0]}})
		w.create(m)
	}, "a user creates %s", name)
}

func createBare(name string) action {
	return act(func(w *world) { w.create(w.newMachine(name)) }, "a user creates %s while the webhook is down", name)
}

// deleteSlowly looks for finalizers as it begins, as the API server does, and not again.
func deleteSlowly(name string, d time.Duration) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		if len(m.Finalizers) > 0 {
			remove(w.api.Machines, m.Name)
			return
		}
		w.disturb(d)
		w.after(d, func() {
			if now := w.api.Machines.Find(m.Name); now != nil && now.UID == m.UID {
				w.api.Machines.Remove(now)
			}
		})
	}, "a user deletes %s, and the request takes %s", d)
}

func createForClusterAPI(name string) action {
	return act(func(w *world) {
		m := w.newMachine(name)
		m.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		w.create(m)
	}, "a user creates %s for Cluster API", name)
}

func deleteMachine(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		if w.capi != nil {
			w.capi.condemned[m.Name] = true
		}
		remove(w.api.Machines, m.Name)
	}, "a user deletes %s")
}

func scale(replicas int32) action {
	return act(func(w *world) {
		if w.api.Sets.Find(setName) == nil {
			must(errorOf(w.api.Sets.Create(w.newSet(replicas))))
		}
		edit(w.api.Sets, setName, func(set *machinev1.MachineSet) { set.Spec.Replicas = &replicas })
	}, "a user scales the set to %d", replicas)
}

var deleteSet = act(func(w *world) { remove(w.api.Sets, setName) }, "a user deletes the set")

// touch makes whichever write comes next conflict.
func touch(name string) action {
	return editMachine(name, func(m *machinev1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, "touched", m.ResourceVersion)
	}, "somebody annotates %s")
}

func orphan(name string) action {
	return editMachine(name, func(m *machinev1.Machine) { m.OwnerReferences = nil }, "a user takes %s from its owner")
}

func forgeState(name string) action {
	return editMachine(name, func(m *machinev1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, mapi.StateAnnotation, "forged")
	}, "a user edits the state annotation of %s")
}

// A specEdit is a change to a providerSpec.
type specEdit struct {
	name   string
	change func(*providerSpec)
}

var (
	resize    = specEdit{"another type", func(s *providerSpec) { s.Type = "large" }}
	breakSpec = specEdit{"an invalid spec", func(s *providerSpec) { s.Type = "" }}
	rotate    = specEdit{"new credentials", func(s *providerSpec) { s.Credentials = "rotated" }}
	rezone    = specEdit{"another zone", func(s *providerSpec) { s.Zone = otherZone }}
	emigrate  = specEdit{"another account", func(s *providerSpec) { s.Credentials = "elsewhere" }}
)

// editSpec never sends Muster to the wrong place for an instance of which it has
// no record: no controller could find that one.
func editSpec(name string, e specEdit) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		s := decodeSpec(m.Spec.ProviderSpec.Value.Raw)
		e.change(&s)
		if s.Zone != defaultZone || s.Credentials == "elsewhere" {
			if hasFinalizer(m) && !machinerules.Unlaunched(m) && recordOf(m).Machine.UID != m.UID {
				return
			}
			delete(w.backups, m.Name)
		}
		if s.Credentials == "elsewhere" && w.flavour.nics && !w.cloud.mayDo(emigration) {
			return
		}
		edit(w.api.Machines, m.Name, func(m *machinev1.Machine) { setSpec(&m.Spec, s) })
	}, "a user gives %s %s", e.name)
}

var editUserData = act(func(w *world) { w.cloud.userData = []byte(strconv.Itoa(w.tick())) },
	"a user edits the user data")

// addHook is refused for a deleted Machine, as the webhook would refuse it.
func addHook(name string, preDrain bool) action {
	point := map[bool]string{true: "preDrain", false: "preTerminate"}[preDrain]
	return editMachine(name, func(m *machinev1.Machine) {
		switch hook := []machinev1.LifecycleHook{{Name: "Hold", Owner: "user"}}; {
		case m.DeletionTimestamp != nil:
		case preDrain:
			m.Spec.LifecycleHooks.PreDrain = hook
		default:
			m.Spec.LifecycleHooks.PreTerminate = hook
		}
	}, "a user gives %s a %s hook", point)
}

func removeHooks(name string) action {
	return editMachine(name, func(m *machinev1.Machine) { m.Spec.LifecycleHooks = machinev1.LifecycleHooks{} },
		"a user removes the hooks of %s")
}

var forbidEvictions = act(func(w *world) { w.api.Budget = true }, "a disruption budget forbids evictions")

func deleteNode(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) { remove(w.api.Nodes, nodeNameOf(m)) },
		"a user deletes the Node of %s")
}

func handOver(name string, to machinev1.MachineAuthority) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		migrate(w, w.api.Machines, m.Name, to, func(m *machinev1.Machine) (spec, status *machinev1.MachineAuthority) {
			return &m.Spec.AuthoritativeAPI, &m.Status.AuthoritativeAPI
		})
	}, "%s is handed to %s", to)
}

func handOverSet(to machinev1.MachineAuthority) action {
	return act(func(w *world) {
		migrate(w, w.api.Sets, setName, to, func(set *machinev1.MachineSet) (spec, status *machinev1.MachineAuthority) {
			return &set.Spec.AuthoritativeAPI, &set.Status.AuthoritativeAPI
		})
	}, "the set is handed to %s", to)
}

// migrate makes a user's edit. Unless Muster is mirroring, it then makes the writes of a
// migration controller that waits for nobody.
func migrate[P apimodel.Object](
	w *world, kind *apimodel.Kind[P], name string, to machinev1.MachineAuthority,
	fields func(P) (spec, status *machinev1.MachineAuthority),
) {
	edit(kind, name, func(o P) {
		spec, _ := fields(o)
		*spec = to
	})
	if w.capi != nil {
		return
	}
	for _, next := range []machinev1.MachineAuthority{machinev1.MachineAuthorityMigrating, to} {
		editStatus(kind, name, func(o P) {
			if _, status := fields(o); *status != "" && *status != to {
				*status = next
			}
		})
	}
}

// copyManifest applies a Machine's manifest under another name, annotations and all.
func copyManifest(name string, keepProviderID bool) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		twin := m.DeepCopy()
		if twin.Name = copyName; !keepProviderID {
			twin.Spec.ProviderID = nil
		}
		if w.cloud.newest(func(i *cloudsim.Instance) bool { return i.Name == twin.Name }) == nil {
			w.create(twin)
		}
	}, "a user copies the manifest of %s (with its providerID: %t)", keepProviderID)
}

// backUp passes over a Machine that no controller has taken up. Restored, it would
// be a new Machine in every respect, and nothing would tie it to a later launch.
func backUp(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		if hasFinalizer(m) && !machinerules.Unlaunched(m) && cmp.Or(recordOf(m).Machine.Name, m.Name) == m.Name {
			w.backups[m.Name] = m
		}
	}, "a backup is taken of %s")
}

// restore replaces a Machine with its backup, which gets a new UID and no status. It
// never leaves a copy as the only Machine to name an unmarked instance, for that
// copy would be its rightful owner. Nor does it undo a move to another account, for the
// backup's record does not lead there.
func restore(name string) action {
	return act(func(w *world) {
		saved := w.backups[name]
		if saved == nil {
			return
		}
		if twin, i := w.api.Machines.Find(copyName), w.instanceOf(saved); twin != nil && i != nil &&
			i.Token == "" && providerIDOf(twin) == i.ProviderID && providerIDOf(saved) == "" {
			return
		}
		if lost := w.api.Machines.Find(name); lost != nil {
			if w.cloud.upheaval == emigration && recordOf(lost).Account != recordOf(saved).Account {
				return
			}
			w.api.Machines.Remove(lost)
		}
		must(errorOf(w.api.Machines.Create(saved)))
		w.forgetful[name] = providerIDOf(saved) == ""
	}, "%s is restored from its backup", name)
}

// A legacy is how the original left a Machine.
type legacy string

const (
	legacyRunning   legacy = "running"
	legacyDuplicate legacy = "running, with a duplicate where names allow one"
	legacyInFlight  legacy = "with a launch in flight"
)

// inherit adds a Machine that the original was handling.
func inherit(name string, how legacy) action {
	return act(func(w *world) {
		m := w.newMachine(name)
		m.Finalizers = []string{machinev1.MachineFinalizer}
		if !w.create(m) {
			return
		}
		if how == legacyInFlight {
			w.disturb(maxLateness)
			w.after(maxLateness, func() { w.launchUnmarked(name, nil) })
			return
		}
		i, ok := w.launchUnmarked(name, nil)
		if !ok {
			return
		}
		edit(w.api.Machines, name, func(m *machinev1.Machine) { m.Spec.ProviderID = &i.ProviderID })
		editStatus(w.api.Machines, name, func(m *machinev1.Machine) {
			status := cloud.Status{ID: w.cloud.describe(&i, i.Timeline[0]).StatusID}
			m.Status.Phase = new(machinev1.PhaseProvisioned)
			m.Status.ProviderStatus = &runtime.RawExtension{Raw: w.flavour.Status.Write(nil, status)}
		})
		if how == legacyDuplicate && !w.flavour.byName {
			w.launchUnmarked(name, map[string]string{duplicateTag: "true"})
		}
	}, "the original leaves %s %s", name, how)
}

// launchUnmarked launches as the original does: with the cluster's tag, and no mark.
func (w *world) launchUnmarked(name string, extraTags map[string]string) (cloudsim.Instance, bool) {
	a := &account{c: w.cloud, id: w.account(mainAccount)}
	tags := map[string]string{clusterTag: clusterID}
	maps.Copy(tags, extraTags)
	i, err := w.cloud.launch(cloudsim.Instance{Account: a.id, Zone: defaultZone, Name: name, Type: "small", Tags: tags})
	if err == nil && w.flavour.nics {
		a.putSide(nicKind, defaultZone, name, "")
	}
	return i, err == nil
}

func (w *world) account(name string) cloudsim.Account {
	return cloudsim.Account{Cloud: cloudsim.Cloud(w.flavour.Name), Name: name}
}

// bystander launches another cluster's instance with a Machine's name.
func bystander(name string) action {
	return act(func(w *world) {
		_, _ = w.cloud.launch(cloudsim.Instance{ // the cloud may refuse
			Account: w.account(mainAccount), Zone: "north", Name: name, Tags: map[string]string{clusterTag: "another"},
		})
	}, "another cluster launches an instance called %s", name)
}

// relent lifts whatever users have put in Muster's way.
var relent = act(func(w *world) {
	w.api.Budget = false
	if w.capi != nil {
		w.capi.relent()
		return
	}
	if w.disruptions != nil {
		w.disruptions.lift()
	}
	if len(w.policies.History) > 0 {
		editTemplate(mend).do(w)
		pauseRollout(false).do(w)
	}
	handOverSet(machinev1.MachineAuthorityMachineAPI).do(w)
	for _, m := range w.api.Machines.Items {
		removeHooks(m.Name).do(w)
		handOver(m.Name, machinev1.MachineAuthorityMachineAPI).do(w)
	}
}, "hooks and budgets are lifted, and authority returns")

var deleteEverything = act(func(w *world) {
	if w.capi != nil {
		w.capi.deleteEverything()
	}
	deleteSet.do(w)
	for _, set := range w.api.Sets.Items {
		remove(w.api.Sets, set.Name)
	}
	for _, m := range w.api.Machines.Items {
		remove(w.api.Machines, m.Name)
	}
}, "a user deletes everything")
