package audit

import (
	"errors"
	"iter"
	"strconv"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/tools/yamlfile"
)

// FromFiles builds a snapshot from saved objects. Its time is the latest that they
// record, so a dump reads the same on any day.
func FromFiles(objects iter.Seq2[yamlfile.Object, error]) (*Snapshot, error) {
	s := &Snapshot{dump: true, origins: map[metav1.Object]origin{}}
	var ours, others bool
	for o, err := range objects {
		if err != nil {
			return nil, err
		}
		switch meant := o.Meant(); {
		case meant == "Machine":
			err = add(s, &s.Machines, o)
		case meant == "MachineSet":
			err = add(s, &s.Sets, o)
		case o.GroupKind() == schema.GroupKind{Kind: "Node"}:
			err = add(s, &s.Nodes, o)
		default:
			ours, others = ours || o.GroupKind().Group == machinev1.GroupName, true
		}
		if err != nil {
			return nil, err
		}
	}
	if others && !ours && len(s.origins) == 0 {
		return nil, errors.New("the input holds no Machine API objects and no Nodes")
	}
	s.noteStatusTimes()
	s.Machines, s.Sets, s.Nodes = newest(s.Machines), newest(s.Sets), newest(s.Nodes)
	return s, nil
}

func add[T any, P interface {
	*T
	metav1.Object
}](s *Snapshot, list *[]P, from yamlfile.Object) error {
	object := P(new(T))
	if err := from.Decode(object); err != nil {
		return err
	}
	s.note(object.GetCreationTimestamp())
	// With a grace period, the deletion time lies ahead.
	if ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) == 0 {
		s.noteIfSet(object.GetDeletionTimestamp())
	}
	for _, entry := range object.GetManagedFields() {
		s.noteIfSet(entry.Time)
	}
	object.SetManagedFields(nil)
	s.origins[object] = origin{from.File, int(from.Line)}
	*list = append(*list, object)
	return nil
}

func (s *Snapshot) noteStatusTimes() {
	noteConditions := func(list []machinev1.Condition) {
		for _, c := range list {
			s.note(c.LastTransitionTime)
		}
	}
	for _, m := range s.Machines {
		s.noteIfSet(m.Status.LastUpdated)
		noteConditions(m.Status.Conditions)
	}
	for _, set := range s.Sets {
		noteConditions(set.Status.Conditions)
	}
	for _, n := range s.Nodes {
		for _, c := range n.Status.Conditions {
			s.note(c.LastHeartbeatTime)
			s.note(c.LastTransitionTime)
		}
	}
}

func (s *Snapshot) note(t metav1.Time) {
	if t.After(s.Now) {
		s.Now = t.Time
	}
}

func (s *Snapshot) noteIfSet(t *metav1.Time) { s.note(ptr.Deref(t, metav1.Time{})) }

// newest keeps one copy of each object: a must-gather saves some both alone and in a list.
func newest[T metav1.Object](objects []T) []T {
	version := func(o T) uint64 {
		n, _ := strconv.ParseUint(o.GetResourceVersion(), 10, 64) // a manifest has none, and so is oldest
		return n
	}
	var kept []T
	positions := map[string]int{}
	for _, o := range objects {
		key := nameOf(o)
		if n, seen := positions[key]; !seen || o.GetName() == "" {
			positions[key], kept = len(kept), append(kept, o)
		} else if version(kept[n]) < version(o) {
			kept[n] = o
		}
	}
	return kept
}
