package audit

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

func (a *auditor) checkMachines() {
	if len(a.machines) == 0 && a.Namespace != "" {
		a.notChecked("Machines: there are none in namespace %s, and %d in others", a.Namespace, len(a.Machines))
	} else if len(a.machines) == 0 {
		a.notChecked("Machines: none was found")
	}
	nodesShown := a.nodesShown()
	recent := 0
	for _, m := range a.machines {
		if i := report.InstanceOf(m); i.Disagrees() {
			a.found(m, Finding{
				Check: StatesDisagree, Severity: report.Warning,
				Message: fmt.Sprintf("the instance-state annotation says %s, and providerStatus says %s", i.Annotated,
					i.Reported),
				Advice: "Either may be stale. `muster audit --cloud` asks the cloud which is true.",
			})
		}
		s := report.Machine(m, a.nodes[mapi.NodeName(m)])
		if nodesShown[machineTier(m)] {
			s = a.nodes.Machine(m)
		}
		if f, ok := a.diagnose(m, s); ok {
			a.found(m, f)
		} else if _, _, waiting := transit(m); waiting {
			recent++
		}
	}
	if recent > 0 {
		a.notChecked("whether %s still joining or going will finish: none is known to have taken over %s",
			count(recent, "Machine"), report.Duration(a.StuckAfter))
	}
}

// diagnose returns the one finding that says most about a Machine.
func (a *auditor) diagnose(m *machinev1.Machine, s report.Summary) (Finding, bool) {
	f := Finding{Severity: max(s.Level, report.Warning), Message: describe(s), Advice: s.Advice, Since: s.Since}
	step, since, waiting := transit(m)
	dead := []string{conditions.InstanceGone, conditions.InstanceTerminating, conditions.InstanceMissing}
	switch unclaimed, lacksAuthority := a.machineAuthority(m); {
	case lacksAuthority:
		return unclaimed, true
	case m.DeletionTimestamp == nil && phase(m) == machinev1.PhaseFailed:
		f.Check = MachineFailed
	case m.DeletionTimestamp == nil && slices.Contains(dead, s.Reason):
		f.Check, f.Message = DeadMachine, fmt.Sprintf("%s, yet the Machine's phase is %s", f.Message,
			cmp.Or(phase(m), "empty"))
	case s.Reason == conditions.InstanceStopped:
		f.Check = InstanceStopped
	case s.Reason == conditions.NodeGone:
		f.Check = NodeGone
	case waiting && a.lasted(since, a.StuckAfter):
		f.Check, f.Since, f.Message = MachineStuck, since, fmt.Sprintf("%s for %s. %s", step, a.age(since), f.Message)
	case waiting:
		f.Check = MachineUnhealthy
		return f, s.Level == report.Critical
	default:
		f.Check = MachineUnhealthy
		lasting := s.Level.NeedsAttention() && (s.Since.IsZero() || a.lasted(s.Since, grace))
		return f, s.Level == report.Critical || lasting ||
			s.Level == report.Progressing && a.lasted(s.Since, a.StuckAfter)
	}
	return f, true
}

func describe(s report.Summary) string {
	if s.Detail == "" {
		return s.Headline
	}
	return s.Headline + ": " + s.Detail
}

// transit says whether a Machine is on its way in or out, and since when.
func transit(m *machinev1.Machine) (step string, since time.Time, waiting bool) {
	switch created := m.CreationTimestamp.Time; {
	case m.DeletionTimestamp != nil:
		return machinev1.PhaseDeleting, m.DeletionTimestamp.Time, true
	case m.Status.NodeRef != nil || phase(m) == machinev1.PhaseRunning || phase(m) == machinev1.PhaseFailed:
		return "", time.Time{}, false
	case phase(m) != "":
		return phase(m), created, true
	default:
		// A Cluster API Machine may never get a phase, and a manifest has none yet.
		return "Without a phase", created, authority.OfMachine(m).Ours() && !created.IsZero()
	}
}

func phase(m *machinev1.Machine) string { return ptr.Deref(m.Status.Phase, "") }

// checkClaims finds Machines that name one instance.
func (a *auditor) checkClaims() {
	claimants := map[string][]*machinev1.Machine{}
	for _, m := range a.Machines {
		if key := claimOf(m); key != "" {
			claimants[key] = append(claimants[key], m)
		}
	}
	for _, m := range a.machines {
		rivals := claimants[claimOf(m)]
		if len(rivals) < 2 {
			continue
		}
		other := nameOf(rivals[slices.IndexFunc(rivals, func(rival *machinev1.Machine) bool { return rival != m })])
		if len(rivals) > 2 {
			other += fmt.Sprintf(" and %d more", len(rivals)-2)
		}
		a.found(m, Finding{
			Check:    InstanceShared,
			Severity: report.Critical,
			Message: fmt.Sprintf("its instance %s is also claimed by Machine %s", cmp.Or(providerID(m), claimOf(m)),
				other),
			Advice: "One is probably a copy. Under the original, deleting either can end the instance and drain its Node, " +
				"so remove the copy's finalizer as you delete it.",
		})
	}
}

// claimOf returns the key of the instance that a Machine names, or "".
func claimOf(m *machinev1.Machine) string {
	if key := instanceKey(providerID(m)); key != "" {
		return key
	}
	// On the other clouds the ID in providerStatus is made from the Machine's name.
	if id := report.InstanceOf(m).ID; strings.HasPrefix(id, "i-") {
		return id
	}
	return ""
}

// instanceKey is equal for two spellings of one providerID. It is "" for what is no
// providerID, such as the row of x's that hides one in an Insights archive.
func instanceKey(providerID string) string {
	switch scheme, _, ok := strings.Cut(providerID, "://"); {
	case !ok:
		return ""
	case scheme == "aws":
		return path.Base(providerID)
	}
	return strings.ToLower(providerID)
}

func providerID(m *machinev1.Machine) string { return ptr.Deref(m.Spec.ProviderID, "") }
