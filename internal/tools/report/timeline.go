package report

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/conditions"
)

// An Entry is one moment in a Machine's life.
type Entry struct {
	At     time.Time `json:"at"`
	Level  Level     `json:"level"`
	Title  string    `json:"title"`
	Detail string    `json:"detail,omitempty"`
}

// Timeline returns what a Machine and its events record, oldest first. It leaves out the events of other
// objects, including an earlier Machine of the same name.
func (r *Reporter) Timeline(m *machinev1.Machine, events []corev1.Event) []Entry {
	entries := []Entry{{At: m.CreationTimestamp.Time, Level: Progressing, Title: "Created"}}
	if m.DeletionTimestamp != nil {
		entries = append(entries, Entry{At: m.DeletionTimestamp.Time, Level: Progressing, Title: "Deletion requested"})
	}
	if c := conditions.Get(m.Status.Conditions, machinev1.InstanceExistsCondition); c.Status == corev1.ConditionTrue {
		entries = append(entries, Entry{
			At: c.LastTransitionTime.Time, Level: Progressing, Title: "Instance seen", Detail: r.InstanceOf(m).ID,
		})
	}
	now := r.Machine(m, nil)
	current := Entry{At: now.Since, Level: now.Level, Title: now.Headline, Detail: now.Detail}
	for _, e := range events {
		if refersTo(e.InvolvedObject, m) {
			entries = append(entries, eventEntry(e))
		}
	}
	// Stored times are whole seconds. Within one second, the present state comes last.
	entries = slices.DeleteFunc(append(entries, current), func(e Entry) bool { return e.At.IsZero() })
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return a.At.Truncate(time.Second).Compare(b.At.Truncate(time.Second))
	})
	return entries
}

func refersTo(ref corev1.ObjectReference, m *machinev1.Machine) bool {
	uidFits := ref.UID == "" || ref.UID == m.UID
	return ref.Kind == "Machine" && ref.Name == m.Name && ref.Namespace == m.Namespace && uidFits
}

func eventEntry(e corev1.Event) Entry {
	entry := Entry{At: e.CreationTimestamp.Time, Level: Progressing, Title: reasonAsWords(e.Reason), Detail: e.Message}
	count := e.Count
	times := []time.Time{e.FirstTimestamp.Time, e.EventTime.Time, e.LastTimestamp.Time}
	if e.Series != nil {
		count = e.Series.Count
		times = append(times, e.Series.LastObservedTime.Time)
	}
	if last := slices.MaxFunc(times, time.Time.Compare); !last.IsZero() {
		entry.At = last
	}
	if count > 1 {
		entry.Title += fmt.Sprintf(" (%d times)", count)
	}
	if e.Type == corev1.EventTypeWarning {
		entry.Level = Warning
	}
	return entry
}
