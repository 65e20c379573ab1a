package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/clusterapi/convert"
	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/sim/apimodel"
)

const (
	untouched  = "A hand-over touches no instance"
	faithful   = "A mirror is a true copy"
	unhindered = "No stranded finalizer"
)

// mirrorInvariants stand in for invariants where Cluster API is installed.
var mirrorInvariants = []invariant{
	{oneInstance, watchOneInstance},
	{trueStatus, watchTrueStatus},
	{doubt, watchDoubt},
	{oneAuthority, watchTwoAuthorities},
	{noLeak, watchNoLeakOnEitherSide},
	{neverStuck, watchNeverSilent},
	{untouched, watchUntouched},
	{unhindered, watchUnhindered},
	{faithful, watchFaithful},
	{safeRemediation, watchRemediation},
}

// wishes are what users and sets have asked for.
type wishes struct {
	// condemned names the Machines that were meant to go; doomed says that all the set's were.
	condemned map[string]bool
	doomed    bool
	// abandoned says that the set was left to Cluster API without a mirror.
	abandoned bool
	// colours holds the label that each Machine was last given where it counted.
	colours map[string]string
	// reborn is how long the ledger was when a name was last given to a new Machine.
	reborn map[string]int
	// fewest and most bound every count that the set was ever asked for.
	fewest, most int
}

func newWishes() wishes {
	return wishes{condemned: map[string]bool{}, colours: map[string]string{}, reborn: map[string]int{},
		fewest: math.MaxInt}
}

func (c *clusterAPI) unwished(i *cloudsim.Instance) string {
	if c.condemned[i.Name] || c.doomed && strings.HasPrefix(i.Name, setName) || c.w.cloud.state(i) == cloudsim.Failed {
		return ""
	}
	return fmt.Sprintf("instance %s is terminated, and nobody wanted %s gone", i.ID, i.Name)
}

// acts judges what Cluster API does for a Machine, whatever its cache made it believe.
func (c *clusterAPI) acts(name, verb string) {
	if m := c.w.api.Machines.Find(name); m != nil && machineIsOurs(m) {
		c.w.violate(oneAuthority, fmt.Sprintf("Cluster API %s %s, which is Machine API's", verb, name))
	}
}

func (c *clusterAPI) scales(how string) {
	c.scaled = c.w.time()
	if set := c.w.api.Sets.Find(setName); set != nil && setIsOurs(set) {
		c.w.violate(oneAuthority, "Cluster API "+how+" for a set that is Machine API's")
	}
}

// watchTwoAuthorities requires, after every step, that all of Cluster API's side is paused
// unless Machine API has given up authority and said that it has let go.
func watchTwoAuthorities(w *world) checks {
	c := w.capi
	holds := func(api machinev1.MachineAuthority, list []machinev1.Condition) bool {
		return api == machinev1.MachineAuthorityMachineAPI ||
			api != "" && conditions.Get(list, conditions.Paused).Status != corev1.ConditionTrue
	}
	w.api.Machines.Watch(func(change machineChange) {
		old, m := change.Old, change.New
		switch {
		case old == nil || m == nil || w.actor == nil:
		case !c.mirroring && !machineIsOurs(old):
			w.violate(oneAuthority, overreach(old, m))
		case m.Status.SynchronizedGeneration < old.Status.SynchronizedGeneration &&
			(old.Status.AuthoritativeAPI != migrating || m.Status.AuthoritativeAPI == migrating):
			w.violate(oneAuthority, "the schema would refuse to lower the synchronizedGeneration of "+m.Name)
		}
	})
	return checks{always: func() string {
		for _, m := range w.api.Machines.Items {
			t, infra := c.twins.Find(m.Name), c.infras.Find(m.Name)
			if holds(m.Status.AuthoritativeAPI, m.Status.Conditions) &&
				(t != nil && !annotatedPaused(t) || infra != nil && !annotatedPaused(infra)) {
				return "both APIs may act on " + m.Name
			}
		}
		set, ts := w.api.Sets.Find(setName), c.sets.Find(setName)
		if set != nil && ts != nil && holds(set.Status.AuthoritativeAPI, set.Status.Conditions) &&
			!annotatedPaused(ts) {
			return "both APIs may scale the set"
		}
		return ""
	}, send: func(call *call) string {
		if t := c.twins.Find(call.subject); t != nil && !annotatedPaused(t) {
			return fmt.Sprintf("%s is sent for %s, which Cluster API runs", call.op.name, t.Name)
		}
		return ""
	}}
}

func watchNoLeakOnEitherSide(w *world) checks {
	return checks{always: func() string {
		if i := w.cloud.newest(func(i *cloudsim.Instance) bool {
			infra := w.capi.infras.Find(i.Name)
			theirs := infra != nil && slices.Contains(infra.Finalizers, infraKinds.Finalizer)
			m := w.api.Machines.Find(i.Name)
			return inCluster(i) && w.cloud.state(i) != cloudsim.Terminated && !hasFinalizer(m) &&
				(!theirs || m != nil && machineIsOurs(m))
		}); i != nil {
			return fmt.Sprintf("instance %s is %s, and no finalizer of the API that runs %s holds it", i.ID,
				w.cloud.state(i), i.Name)
		}
		return ""
	}}
}

// headcount counts the set's Machines that neither side has deleted.
func (c *clusterAPI) headcount() int {
	standing := map[string]bool{}
	note := func(o metav1.Object) {
		if alive, seen := standing[o.GetName()]; o.GetLabels()[mapi.SetLabel] == setName {
			standing[o.GetName()] = o.GetDeletionTimestamp() == nil && (alive || !seen) && !c.condemned[o.GetName()]
		}
	}
	for _, m := range c.w.api.Machines.Items {
		note(m)
	}
	for _, t := range c.twins.Items {
		note(t)
	}
	n := 0
	for _, alive := range standing {
		if alive {
			n++
		}
	}
	return n
}

// watchUntouched lets an instance be launched or ended only for a reason that a user gave.
func watchUntouched(w *world) checks {
	c := w.capi
	// Two leaders, or a request that lands late, can make a set of Muster's overshoot by itself.
	undisturbed := func() bool { return w.lastBlur == 0 }
	recount := func(created, byMuster bool) {
		switch have := c.headcount(); {
		case c.doomed || byMuster && !undisturbed():
		case created && have > c.most && (undisturbed() || len(w.processes) == 1):
			w.violate(untouched,
				fmt.Sprintf("the set goes up to %d Machines, and never wanted more than %d", have, c.most))
		case !created && have < c.fewest && undisturbed():
			w.violate(untouched,
				fmt.Sprintf("the set goes down to %d Machines, and never wanted fewer than %d", have, c.fewest))
		}
	}
	w.api.Machines.Watch(func(change machineChange) {
		switch m := change.Object(); {
		case w.actor == nil || c.mirroring:
		case change.Old == nil:
			recount(true, true)
		case change.Old.DeletionTimestamp == nil && (change.New == nil || m.DeletionTimestamp != nil):
			c.condemned[m.Name] = true
			recount(false, true)
		}
	})
	c.twins.Watch(func(change apimodel.Change[*twin]) {
		if w.actor == nil && change.Old == nil {
			recount(true, false)
		}
	})
	judged := 0
	return checks{terminate: c.unwished, always: func() string {
		for ledger := w.cloud.ledger(); judged < len(ledger); judged++ {
			i := &ledger[judged]
			since := ledger[min(c.reborn[i.Name], judged):judged]
			if n := slices.IndexFunc(since, func(earlier cloudsim.Instance) bool {
				return inCluster(i) && inCluster(&earlier) && earlier.Name == i.Name &&
					earlier.Tags[providerTag] != i.Tags[providerTag] &&
					slices.ContainsFunc(earlier.Timeline, func(c cloudsim.Change) bool {
						return c.State == cloudsim.Running
					})
			}); n >= 0 {
				return fmt.Sprintf("%s gets %s after %s has run", i.Name, i.ID, since[n].ID)
			}
		}
		return ""
	}}
}

func watchUnhindered(w *world) checks {
	c := w.capi
	return checks{atRest: func() string {
		return cmp.Or(stranded(w.api.Machines, nil), stranded(w.api.Sets, nil),
			stranded(c.twins, func(t *twin) bool { return w.api.Machines.Find(t.Name) != nil }),
			stranded(c.infras, func(i *convert.Infra) bool {
				return c.twins.Find(i.Name) != nil && w.api.Machines.Find(i.Name) != nil
			}),
			stranded(c.sets, func(s *twinSet) bool { return w.api.Sets.Find(s.Name) != nil }))
	}}
}

// stranded finds what is deleted and still there, or paused or finalized for a pair that is no more.
func stranded[P apimodel.Object](kind *apimodel.Kind[P], hasPair func(P) bool) string {
	for _, o := range kind.Items {
		if o.GetDeletionTimestamp() != nil || hasPair != nil && !hasPair(o) &&
			(annotatedPaused(o) || slices.Contains(o.GetFinalizers(), clusterapirules.Finalizer)) {
			return fmt.Sprintf("%s is left among the %s, with the finalizers %v", o.GetName(), kind.Resource,
				o.GetFinalizers())
		}
	}
	return ""
}
