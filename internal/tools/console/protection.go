package console

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
)

const (
	// maxReason limits a reason in a row, because an annotation can be very long and a page gets every row.
	maxReason = 300
	// maxNamedProtections is how many protected Machines a confirmation names.
	maxNamedProtections = 3
	// maxPodReads is how many Nodes' pods are read for one confirmation.
	maxPodReads = 20
)

// A protectionRow says what keeps planned work from a Machine. It is zero if nothing is known to.
type protectionRow struct {
	// On is "the Machine", "its Node", or a pod, as in "pod ml/train-0".
	On         string `json:"on"`
	Annotation string `json:"annotation"`
	Reason     string `json:"reason,omitempty"`
	Until      int64  `json:"until,omitempty"`
}

func newProtectionRow(p *mapi.Protection) protectionRow {
	if p == nil {
		return protectionRow{}
	}
	row := protectionRow{p.On, p.Annotation, fmt.Sprintf("%.*s", maxReason, p.Reason), seconds(p.Until)}
	if row.Reason != p.Reason {
		row.Reason += "…"
	}
	if row.Reason == "true" {
		row.Reason = ""
	}
	if row.On == "it" {
		row.On = "the Machine"
	}
	return row
}

// protectionOf asks the gate's rule, with the pods as they were last read. node may be nil.
func (c *cluster) protectionOf(m *machinev1.Machine, node *corev1.Node, now time.Time) *mapi.Protection {
	if m.DeletionTimestamp != nil {
		return nil
	}
	view := disruptionrules.Describe(m, node)
	if node != nil {
		view.Pods.Protection = c.pods.on(node.Name, now).protection
	}
	return view.Protection(now)
}

// readPodsForPage brings the pods of a Node, which may be nil, up to date. It does not wait for an API server that
// is known to be out of reach.
func (c *cluster) readPodsForPage(ctx context.Context, node *corev1.Node) {
	if node != nil && c.unreachable.Load() == nil {
		ctx, cancel := context.WithTimeout(ctx, podWaitOnPage)
		defer cancel()
		c.pods.refresh(ctx, node.Name, podsOnPageMaxAge)
	}
}

// protectionUnknown reports whether a Machine may have a protection on a Node or a pod that has not been read lately.
func (c *cluster) protectionUnknown(m *machinev1.Machine, node *corev1.Node, now time.Time) bool {
	if node == nil {
		return mapi.NodeName(m) != "" && !c.nodes.source().readable()
	}
	return now.Sub(c.pods.on(node.Name, now).readAt) > podsInListsMaxAge
}

// protectionConsequences warns that protection does not stop the user's own deletion of a Machine.
func (c *cluster) protectionConsequences(m *machinev1.Machine, node *corev1.Node, now time.Time) (list consequences) {
	if p := c.protectionOf(m, node, now); p != nil {
		list.warn("This Machine is protected: %s. That does not stop your own deletion.", p)
	} else if c.protectionUnknown(m, node, now) {
		list.say("The console cannot tell whether its Node or a pod protects it. Neither would stop your own deletion.")
	}
	return list
}

// shrinkProtectionConsequences warns of protected Machines among those that a scale-down may remove. certain is
// true if it removes them all.
func (c *cluster) shrinkProtectionConsequences(
	ctx context.Context, machines []*machinev1.Machine, certain bool,
) (list consequences) {
	ctx, cancel := context.WithTimeout(ctx, podWaitOnPage)
	defer cancel()
	var protected []string
	unknown, reads := 0, 0
	for _, m := range machines {
		node, now := c.nodeOf(m), time.Now()
		// Of many Machines, the reads go to those about which least is known.
		worthReading := len(machines) <= maxPodReads || c.protectionUnknown(m, node, now)
		if reads < maxPodReads && worthReading {
			reads++
			c.readPodsForPage(ctx, node)
		}
		if p := c.protectionOf(m, node, now); p != nil {
			protected = append(protected, fmt.Sprintf("%s, because %s", m.Name, p))
		} else if c.protectionUnknown(m, node, now) {
			unknown++
		}
	}
	slices.Sort(protected)
	if more := len(protected) - maxNamedProtections; more > 0 {
		protected = append(protected[:maxNamedProtections], fmt.Sprintf("and %d more", more))
	}
	if len(protected) > 0 {
		verb := "may remove"
		if certain {
			verb = "removes"
		}
		list.warn("Protection does not stop a scale-down. This one %s what is protected: %s.", verb,
			strings.Join(protected, "; "))
	}
	if unknown > 0 {
		list.say("For %s, the console cannot tell whether a Node or a pod gives protection. "+
			"Neither would stop a scale-down.", countMachines(unknown))
	}
	return list
}
