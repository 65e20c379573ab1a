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

// FromFiles builds a snapshot from saved objects. The snapshot's time is the latest that the objects record,
// so a dump gives the same report on any day.
func FromFiles(objects iter.Seq2[yamlfile.Object, error]) (*Snapshot, error) {
	s := &Snapshot{dump: true, origins: map[metav1.Object]origin{}}
	var sawMachineAPI, sawOtherKinds bool
	for o, err := range objects {
		if err != nil {
			return nil, err
		}
		switch meant := o.IntendedKind(); {
		case meant == "Machine":
			err = add(s, &s.Machines, o)
		case meant == "MachineSet":
			err = add(s, &s.Sets, o)
		case o.GroupKind() == schema.GroupKind{Kind: "Node"}:
			err = add(s, &s.Nodes, o)
		default:
			sawOtherKinds = true
			sawMachineAPI = sawMachineAPI || o.GroupKind().Group == machinev1.GroupName
		}
		if err != nil {
			return nil, err
		}
	}
	if sawOtherKinds && !sawMachineAPI && len(s.origins) == 0 {
		return nil, errors.New("the input holds no Machine API objects and no Nodes")
	}
	s.advanceNowByStatus()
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
	s.advanceNow(object.GetCreationTimestamp())
	// With a grace period, the deletionTimestamp is in the future.
	if ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) == 0 {
		s.advanceNowIfSet(object.GetDeletionTimestamp())
	}
	for _, entry := range object.GetManagedFields() {
		s.advanceNowIfSet(entry.Time)
	}
	object.SetManagedFields(nil)
	s.origins[object] = origin{from.File, int(from.Line)}
	*list = append(*list, object)
	return nil
}

func (s *Snapshot) advanceNowByStatus() {
	advanceByConditions := func(list []machinev1.Condition) {
		for _, c := range list {
			s.advanceNow(c.LastTransitionTime)
		}
	}
	for _, m := range s.Machines {
		s.advanceNowIfSet(m.Status.LastUpdated)
		advanceByConditions(m.Status.Conditions)
	}
	for _, set := range s.Sets {
		advanceByConditions(set.Status.Conditions)
	}
	for _, n := range s.Nodes {
		for _, c := range n.Status.Conditions {
			s.advanceNow(c.LastHeartbeatTime)
			s.advanceNow(c.LastTransitionTime)
		}
	}
}

func (s *Snapshot) advanceNow(t metav1.Time) {
	if t.After(s.Now) {
		s.Now = t.Time
	}
}

func (s *Snapshot) advanceNowIfSet(t *metav1.Time) { s.advanceNow(ptr.Deref(t, metav1.Time{})) }

// newest keeps the latest copy of each object, because a must-gather saves some objects both alone and in a list.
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
			positions[key] = len(kept)
			kept = append(kept, o)
		} else if version(kept[n]) < version(o) {
			kept[n] = o
		}
	}
	return kept
}
