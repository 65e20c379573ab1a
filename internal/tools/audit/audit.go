// Package audit finds what is wrong in a fleet, whether Muster or the original runs it. It changes nothing.
// Start with Run in this file, which applies every check to a Snapshot. dump.go builds a Snapshot from files,
// and live.go builds one from a cluster.
//
// A finding needs evidence. An object that the input does not show is never assumed to be gone: the report
// lists the question as not checked.
package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

// Options say what to report on.
type Options struct {
	// Namespace is the namespace to report on, or "" for all. Machines in other namespaces still count as the
	// owners of their Nodes and instances.
	Namespace string
	// StuckAfter is how long a Machine may take to join, to be deleted or to be handed over.
	StuckAfter time.Duration
	// Providers give the facts about each cloud. A cloud is called only if Live.Cloud is set.
	Providers cloud.Providers
}

// DefaultStuckAfter leaves room for Windows and bare-metal instances to boot.
const DefaultStuckAfter = 30 * time.Minute

// grace is how long a controller or a rebooting Node is given to catch up.
const grace = 5 * time.Minute

// A Snapshot is all that is known of a cluster at one time.
type Snapshot struct {
	Machines []*machinev1.Machine
	Sets     []*machinev1.MachineSet
	Nodes    []*corev1.Node
	// Now is the time by which ages are judged.
	Now time.Time

	// dump is true for a snapshot from files, which may contain any part of a cluster.
	dump bool
	// origins gives the file and line of each object in a dump.
	origins map[metav1.Object]origin
	// oneNamespace says that the Machines of other namespaces could not be read.
	oneNamespace bool
	// unread says what else could not be read.
	unread []string
	// cloud is nil when no cloud was asked.
	cloud *cloudView
}

type origin struct {
	file string
	line int
}

// Run applies every check.
func Run(s *Snapshot, o Options) Report {
	reporter := report.New(o.Providers)
	a := auditor{
		Snapshot: s, Options: o, reporter: reporter, keys: instanceKeys{o.Providers, reporter}, nodes: report.Nodes{},
	}
	a.report = Report{Version: reportVersion, AsOf: s.Now.UTC().Truncate(time.Second), Findings: []Finding{}}
	a.report.NotChecked = append([]string{}, s.unread...)
	a.machines, a.sets = inNamespace(s.Machines, o.Namespace), inNamespace(s.Sets, o.Namespace)
	a.report.Checked = Counts{Machines: len(a.machines), MachineSets: len(a.sets), Nodes: len(s.Nodes)}
	for _, node := range s.Nodes {
		a.nodes[node.Name] = node
	}

	a.checkMachines()
	a.checkSharedInstances()
	a.checkSets()
	a.checkNodes()
	a.checkCloud()

	slices.SortStableFunc(a.report.Findings, func(x, y Finding) int {
		return cmp.Or(cmp.Compare(y.Severity, x.Severity), cmp.Compare(x.Check, y.Check),
			cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name), cmp.Compare(x.Instance, y.Instance))
	})
	return a.report
}

type auditor struct {
	*Snapshot
	Options
	// machines and sets are those to report on.
	machines []*machinev1.Machine
	sets     []*machinev1.MachineSet
	nodes    report.Nodes
	reporter *report.Reporter
	keys     instanceKeys
	report   Report
}

func inNamespace[T metav1.Object](objects []T, namespace string) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(o T) bool {
		return namespace != "" && o.GetNamespace() != namespace
	})
}

// addFinding records a finding about a Machine, a MachineSet or a Node.
func (a *auditor) addFinding(about metav1.Object, f Finding) {
	switch about.(type) {
	case *machinev1.Machine:
		f.Kind = "Machine"
	case *machinev1.MachineSet:
		f.Kind = "MachineSet"
	case *corev1.Node:
		f.Kind = "Node"
	}
	f.Namespace, f.Name, f.Since = about.GetNamespace(), about.GetName(), f.Since.UTC()
	// A message quotes other objects, so without a limit one long value could be repeated for every Machine.
	f.Message, f.Advice = conditions.Clip(f.Message), conditions.Clip(f.Advice)
	f.File, f.Line = a.origins[about].file, a.origins[about].line
	a.report.Findings = append(a.report.Findings, f)
}

func (a *auditor) noteNotChecked(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(a.report.NotChecked, note) {
		a.report.NotChecked = append(a.report.NotChecked, note)
	}
}

// lasted reports whether more than d has passed since a time. It is false for the zero time.
func (a *auditor) lasted(since time.Time, d time.Duration) bool {
	return !since.IsZero() && a.Now.Sub(since) > d
}

func (a *auditor) age(since time.Time) string { return report.Duration(a.Now.Sub(since)) }

func nameOf(o metav1.Object) string { return qualified(o.GetNamespace(), o.GetName()) }

func qualified(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
