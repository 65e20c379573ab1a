package newset

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/muster/muster/internal/mapi"
)

// separate chooses the copy's selector and its Machines' labels. The set label keeps the copy from selecting the
// source's Machines. The source's selector cannot change, so the copy's Machines must also stop matching it.
func (c *Copy) separate() error {
	old, err := metav1.LabelSelectorAsSelector(&c.source.Spec.Selector)
	if err != nil {
		return fmt.Errorf("the selector of %s is not valid: %w", c.source.Name, err)
	}
	before := labels.Merge(c.source.Spec.Selector.MatchLabels, c.source.Spec.Template.Labels)
	c.machineLabels = c.renamed("Machine label", before)
	c.machineLabels[mapi.SetLabel] = c.name
	if selects(c.source.Spec.Selector, c.machineLabels) && !c.stopMatching(old) {
		return fmt.Errorf("the selector of %s, {%s}, has no label of the set's own, so it would select the Machines "+
			"of any copy; first replace it with a set that selects on %s", c.source.Name, old, mapi.SetLabel)
	}

	c.selector.MatchLabels = map[string]string{mapi.SetLabel: c.name}
	pin := func(key string) {
		if value, ok := c.machineLabels[key]; ok {
			c.selector.MatchLabels[key] = value
		}
	}
	for key := range c.source.Spec.Selector.MatchLabels {
		pin(key)
	}
	for _, expression := range c.source.Spec.Selector.MatchExpressions {
		alone := metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{expression}}
		if before[expression.Key] == c.machineLabels[expression.Key] && selects(alone, c.machineLabels) {
			c.selector.MatchExpressions = append(c.selector.MatchExpressions, expression)
		} else {
			pin(expression.Key)
		}
	}
	return nil
}

// stopMatching changes one label that the source selects on, and reports whether there was one to change.
func (c *Copy) stopMatching(old labels.Selector) bool {
	requirements, _ := old.Requirements()
	for _, r := range requirements {
		key := r.Key()
		if key == mapi.SetLabel || statesAFact(key) {
			continue
		}
		if r.Operator() == selection.Exists {
			delete(c.machineLabels, key)
			c.note("The Machine label %q is left out, because %s selects on it.", key, c.source.Name)
			return true
		}
		if !r.Matches(labels.Set{key: c.name}) {
			c.machineLabels[key] = c.name
			c.note("The Machine label %q is now %q, because %s selects on it.", key, c.name, c.source.Name)
			return true
		}
	}
	return false
}

// renamed returns labels in which the copy's name has replaced the source's. what names such a label in a note.
func (c *Copy) renamed(what string, old map[string]string) map[string]string {
	out := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(old)) {
		out[key] = old[key]
		if key == mapi.SetLabel {
			out[key] = c.name
		} else if c.namesSource(old[key]) && !statesAFact(key) {
			out[key] = c.name
			c.note("The %s %q is now %q, because it named the source.", what, key, c.name)
		}
	}
	return out
}

func (c *Copy) namesSource(value string) bool {
	names := []string{c.source.Name, c.source.Spec.Template.Labels[mapi.SetLabel]}
	return value != "" && slices.Contains(names, value)
}

// statesAFact reports whether a label's value has a fixed meaning, such as a role, a cluster or a zone. A copy keeps
// that value even if the source has the same name, as a set named "worker" does.
func statesAFact(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	inFactDomain := hasDomain && slices.Contains(factDomains, domain)
	return inFactDomain || key == "cluster.x-k8s.io/cluster-name"
}

var factDomains = []string{
	machinev1.GroupName, "kubernetes.io", "node.kubernetes.io", "node-role.kubernetes.io", "topology.kubernetes.io",
}

// selects reports whether a set with that selector adopts a Machine with those labels. An empty or invalid selector
// adopts none.
func selects(selector metav1.LabelSelector, machineLabels map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err == nil && !parsed.Empty() && parsed.Matches(labels.Set(machineLabels))
}

// noteOverlaps warns of each third set that shares Machines with the copy.
func (c *Copy) noteOverlaps(others []*machinev1.MachineSet) {
	for _, other := range others {
		if selects(other.Spec.Selector, c.machineLabels) {
			c.note("Warning: MachineSet %s also selects the copy's Machines.", other.Name)
		}
		if selects(c.selector, other.Spec.Template.Labels) {
			c.note("Warning: the copy also selects the Machines of MachineSet %s.", other.Name)
		}
	}
}
