package shadow

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/loop"
)

// A MachineCache has the Machines as the cluster stores them.
type MachineCache interface {
	Machine(ctx context.Context, key loop.Key) (*machinev1.Machine, error)
}

// An overlay keeps Muster's writes to Machines in memory. It has at most one entry for each Machine that exists.
type overlay struct {
	cache MachineCache

	mu      sync.Mutex
	entries map[loop.Key]entry
	// writes numbers the resourceVersions that the overlay makes up.
	writes      int
	subscribers []func(loop.Change)
}

// An entry is a Machine as Muster last wrote it, and as the cluster stored it at that time.
type entry struct{ stored, written *machinev1.Machine }

func newOverlay(cache MachineCache) *overlay {
	return &overlay{cache: cache, entries: map[loop.Key]entry{}}
}

func keyOf(object metav1.Object) loop.Key {
	return loop.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// OnWrite has changed called after each write to a Machine in memory, which no watch of the cluster shows.
func (o *overlay) OnWrite(changed func(loop.Change)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.subscribers = append(o.subscribers, changed)
}

// view adds Muster's writes to the result of a read.
func (o *overlay) view(stored *machinev1.Machine, err error) (*machinev1.Machine, error) {
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.entries[keyOf(stored)].onTopOf(stored), nil
}

// viewAll is view for a list.
func (o *overlay) viewAll(stored []*machinev1.Machine, err error) ([]*machinev1.Machine, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	machines := make([]*machinev1.Machine, len(stored))
	for n, m := range stored {
		machines[n] = o.entries[keyOf(m)].onTopOf(m)
	}
	return machines, err
}

// onTopOf returns a stored Machine as Muster would have it.
//
// Once somebody has written to the Machine, Muster starts again from that, as it would on taking over then. Only what
// it has learnt of the Machine's instance is kept, because that evidence can take minutes to gather again.
func (e entry) onTopOf(stored *machinev1.Machine) *machinev1.Machine {
	switch {
	case e.stored == nil || e.stored.UID != stored.UID:
		return stored
	case e.stored.ResourceVersion == stored.ResourceVersion:
		return e.written
	case !e.knowsInstanceOf(stored):
		return stored
	}
	m := *stored
	m.ResourceVersion += "," + e.written.ResourceVersion
	m.Annotations = maps.Clone(m.Annotations)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, launchrecord.Annotation, e.written.Annotations[launchrecord.Annotation])
	if !mapi.IsFailed(stored) && stored.DeletionTimestamp == nil {
		// Without Muster's status, sets and health checks would see a lost Machine as Running until its next pass.
		m.Status = e.written.Status
		m.Status.AuthoritativeAPI = stored.Status.AuthoritativeAPI
	}
	return &m
}

// knowsInstanceOf reports whether the launch record in memory names an instance, and the stored Machine does not
// contradict it.
func (e entry) knowsInstanceOf(stored *machinev1.Machine) bool {
	record, _ := launchrecord.OwnedBy(e.written)
	named := mapi.ProviderID(stored)
	hasInstance := record.Stage == launchrecord.Born || record.Stage == launchrecord.Lost
	sameInstance := named == "" || strings.EqualFold(named, record.Instance.ProviderID)
	return hasInstance && sameInstance &&
		stored.Annotations[launchrecord.Annotation] == e.stored.Annotations[launchrecord.Annotation]
}

// patch writes metadata and spec.
func (o *overlay) patch(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	next := *to
	next.Status = from.Status
	return o.write(ctx, from, &next)
}

// patchStatus writes status.
func (o *overlay) patchStatus(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	next := *from
	next.Status = to.Status
	return o.write(ctx, from, &next)
}

// write conflicts unless from is current, as the API server would.
func (o *overlay) write(ctx context.Context, from, next *machinev1.Machine) (*machinev1.Machine, error) {
	key := keyOf(from)
	stored, err := o.cache.Machine(ctx, key)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	if o.entries[key].onTopOf(stored).ResourceVersion != from.ResourceVersion {
		o.mu.Unlock()
		return nil, apierrors.NewConflict(machinev1.Resource("machines"), key.Name, errors.New("it has changed"))
	}
	o.writes++
	next.ResourceVersion = "shadow-" + strconv.Itoa(o.writes)
	o.entries[key] = entry{stored: stored, written: next}
	subscribers := o.subscribers
	o.mu.Unlock()
	for _, changed := range subscribers {
		changed(loop.Change{Old: from, New: next})
	}
	return next, nil
}

func (o *overlay) forget(key loop.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.entries, key)
}

func (o *overlay) writeCount() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.writes
}
