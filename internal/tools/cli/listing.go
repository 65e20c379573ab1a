package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

// A listing is how get shows one kind. Its columns stand between STATUS and AGE,
// and its wide columns after those.
type listing[T client.Object] struct {
	resource[T]
	summarise func(T, report.Nodes, policies) report.Summary
	// nodeOf is nil for a kind that has no Node.
	nodeOf        func(T) string
	columns, wide []string
	cells         func(T, report.Summary) (columns, wide []string)
}

var machineListing = listing[*machinev1.Machine]{
	resource:  machineResource,
	summarise: func(m *machinev1.Machine, nodes report.Nodes, _ policies) report.Summary { return nodes.Machine(m) },
	nodeOf:    mapi.NodeName,
	columns:   []string{"PHASE", "STATE", "TYPE", "ZONE"},
	wide:      []string{"NODE", "PROVIDERID"},
	cells: func(m *machinev1.Machine, s report.Summary) (columns, wide []string) {
		return []string{s.Phase, s.State, m.Labels[mapi.InstanceTypeLabel], m.Labels[mapi.ZoneLabel]},
			[]string{mapi.NodeName(m), ptr.Deref(m.Spec.ProviderID, "")}
	},
}

var setListing = listing[*machinev1.MachineSet]{
	resource: setResource,
	summarise: func(s *machinev1.MachineSet, _ report.Nodes, all policies) report.Summary {
		return report.SetUnder(s, all[client.ObjectKeyFromObject(s)])
	},
	columns: []string{"DESIRED", "CURRENT", "READY", "AVAILABLE"},
	cells: func(s *machinev1.MachineSet, _ report.Summary) (columns, wide []string) {
		for _, n := range []int32{int32(mapi.Replicas(s)), s.Status.Replicas, s.Status.ReadyReplicas,
			s.Status.AvailableReplicas} {
			columns = append(columns, strconv.Itoa(int(n)))
		}
		return columns, nil
	},
}

// listed is an object with what is true of it.
type listed[T client.Object] struct {
	object  T
	summary report.Summary
}

// departed words an object that a watch no longer shows.
func (l listed[T]) departed(bySelector bool) listed[T] {
	l.summary = report.Summary{Headline: "Deleted", Level: report.Paused}
	if bySelector && l.object.GetDeletionTimestamp() == nil {
		l.summary.Headline = "Deleted or relabelled"
	}
	return l
}

// A listPrinter prints objects in the format that get was asked for.
type listPrinter[T client.Object] struct {
	listing[T]
	getOptions
	grid   grid
	notes  *screen
	headed bool
	// policies are read only for a table of sets.
	policies optional[*v1alpha1.MachineSetPolicy]
}

func (p *listPrinter[T]) tabular() bool { return p.output.format == "" || p.output.format == "wide" }

func (p *listPrinter[T]) needsNodes() bool { return p.nodeOf != nil && p.tabular() }

func (p *listPrinter[T]) describe(objects []T, nodes report.Nodes) []listed[T] {
	items, now, policies := make([]listed[T], len(objects)), time.Now(), policiesIn(p.policies)
	for n, o := range objects {
		items[n] = listed[T]{o, p.summarise(o, nodes, policies).At(now)}
	}
	return items
}

// printNamed reads only the Nodes that it needs, for a cluster may have thousands.
func (p *listPrinter[T]) printNamed(ctx context.Context, c client.Client, objects []T, single bool) error {
	if len(objects) == 0 {
		return nil
	}
	var names []string
	if p.needsNodes() {
		for _, o := range objects {
			names = append(names, p.nodeOf(o))
		}
	}
	nodes, err := nodesNamed(ctx, c, names...)
	if err != nil {
		return err
	}
	return p.printOnce(objects, nodes, single)
}

// nodesNamed returns those of the Nodes that exist, or nil if they may not be read.
func nodesNamed(ctx context.Context, c client.Client, names ...string) (report.Nodes, error) {
	nodes := report.Nodes{}
	for _, name := range names {
		if name == "" {
			continue
		}
		var node corev1.Node
		switch err := c.Get(ctx, client.ObjectKey{Name: name}, &node); {
		case err == nil:
			nodes[name] = &node
		case apierrors.IsForbidden(err):
			return nil, nil
		case !apierrors.IsNotFound(err):
			return nil, adviseOn(err)
		}
	}
	return nodes, nil
}

// printOnce gives JSON and YAML as kubectl does: a List, unless one name was asked for.
func (p *listPrinter[T]) printOnce(objects []T, nodes report.Nodes, single bool) error {
	if p.output.structured() {
		list := struct {
			metav1.TypeMeta `json:",inline"`
			Items           []client.Object `json:"items"`
		}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, []client.Object{}}
		for _, o := range objects {
			list.Items = append(list.Items, p.manifest(o))
		}
		if single {
			return p.output.encode(p.grid.screen, list.Items[0])
		}
		return p.output.encode(p.grid.screen, list)
	}
	items := p.describe(objects, nodes)
	err := p.printEach(items)
	if p.needsNodes() && p.grid.screen.terminal() {
		p.pointAtTrouble(items)
	}
	return err
}

func (p *listPrinter[T]) pointAtTrouble(items []listed[T]) {
	troubled := slices.DeleteFunc(items, func(l listed[T]) bool { return !l.summary.Level.NeedsAttention() })
	if len(troubled) == 0 {
		return
	}
	worst := slices.MaxFunc(troubled,
		func(a, b listed[T]) int { return cmp.Compare(a.summary.Level, b.summary.Level) }).object
	p.notes.line()
	p.notes.line(plainSpan("%d in need of attention. Start with: %s explain %s -n %s",
		len(troubled), p.cluster.cmd.Root().DisplayName(), worst.GetName(), worst.GetNamespace()))
}

func (p *listPrinter[T]) manifest(o T) client.Object {
	o.GetObjectKind().SetGroupVersionKind(machinev1.GroupVersion.WithKind(p.kind))
	o.SetManagedFields(nil)
	return o
}

func (p *listPrinter[T]) printEach(items []listed[T]) error {
	out := p.grid.screen
	var rows [][]span
	for _, item := range items {
		switch p.output.format {
		case "name":
			out.line(plainSpan("%s.%s/%s", strings.ToLower(p.kind), machinev1.GroupName, item.object.GetName()))
		case "yaml":
			out.write("---\n")
			fallthrough
		case "json":
			if err := p.output.encode(out, p.manifest(item.object)); err != nil {
				return err
			}
		default:
			rows = append(rows, p.row(item, time.Now()))
		}
	}
	if len(rows) > 0 && !p.headed && !p.noHeaders {
		rows, p.headed = slices.Insert(rows, 0, p.headings()), true
	}
	p.grid.print(rows...)
	return out.err
}

func (p *listPrinter[T]) headings() []span {
	names := slices.Concat([]string{"NAME", "STATUS"}, p.columns, []string{"AGE"})
	if p.output.format == "wide" {
		names = slices.Concat(names, p.wide, []string{"SINCE", "DETAIL"})
	}
	if p.cluster.allNamespaces {
		names = slices.Insert(names, 0, "NAMESPACE")
	}
	return plainRow(names...)
}

func (p *listPrinter[T]) row(item listed[T], now time.Time) []span {
	o, s := item.object, item.summary
	cells, wide := p.cells(o, s)
	cells = append(cells, ageAt(o.GetCreationTimestamp().Time, now))
	if p.output.format == "wide" {
		cells = slices.Concat(cells, wide, []string{ageAt(s.Since, now), s.Detail})
	}
	for n := range cells {
		cells[n] = cmp.Or(cells[n], "-")
	}
	row := append([]span{{text: o.GetName()}, levelSpan(s.Level, s.Headline)}, plainRow(cells...)...)
	if p.cluster.allNamespaces {
		row = slices.Insert(row, 0, span{text: o.GetNamespace()})
	}
	return row
}

// news is what a watch compares to tell whether to print an object again. A row is
// taken at one fixed time, so that growing older is no news.
func (p *listPrinter[T]) news(item listed[T]) string {
	if p.tabular() {
		return fmt.Sprint(p.row(item, time.Time{}))
	}
	return item.object.GetResourceVersion()
}
