package election

import (
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

// lease is one Lease as last read or written. Every write is conditional on that.
type lease struct {
	key    types.NamespacedName
	client coordinationclient.LeaseInterface
	// term is the duration that we record in it.
	term time.Duration

	// object is nil while the Lease does not exist.
	object *coordinationv1.Lease
	// changed is when we first saw this version. Expiry counts from it, and not from
	// the holder's timestamps, so that no two clocks need agree.
	changed time.Time
}

func (l *lease) read(ctx context.Context) error {
	object, err := l.client.Get(ctx, l.key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		l.object = nil
		return nil
	}
	return l.note(object, err)
}

func (l *lease) note(object *coordinationv1.Lease, err error) error {
	if err == nil && (l.object == nil || l.object.ResourceVersion != object.ResourceVersion) {
		l.object, l.changed = object, time.Now()
	}
	return err
}

func (l *lease) holder() string {
	if l.object == nil {
		return ""
	}
	return ptr.Deref(l.object.Spec.HolderIdentity, "")
}

// promised is how long the holder said that it may go on acting after a renewal.
func (l *lease) promised() time.Duration {
	if l.object.Spec.LeaseDurationSeconds == nil {
		return originalTerm
	}
	return time.Duration(*l.object.Spec.LeaseDurationSeconds) * time.Second
}

func (l *lease) vacant() bool { return l.holder() == "" || time.Since(l.changed) > l.promised() }

// release frees the Lease if its holder's identity has that prefix. It reads first,
// because a renewal that was cut short may have landed.
func (l *lease) release(ctx context.Context, holder string) error {
	if err := l.read(ctx); err != nil || !strings.HasPrefix(l.holder(), holder) {
		return err
	}
	return l.write(ctx, "")
}

// write records a holder, or none for "".
func (l *lease) write(ctx context.Context, holder string) error {
	next := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.key.Namespace, Name: l.key.Name}}
	if l.object != nil {
		next = l.object.DeepCopy()
	}
	now, spec := metav1.NowMicro(), &next.Spec
	spec.HolderIdentity, spec.RenewTime, spec.LeaseDurationSeconds = &holder, &now, new(int32(l.term/time.Second))
	if holder != "" && holder != l.holder() {
		spec.AcquireTime, spec.LeaseTransitions = &now, new(ptr.Deref(spec.LeaseTransitions, -1)+1)
	}
	if l.object == nil {
		return l.note(l.client.Create(ctx, next, metav1.CreateOptions{}))
	}
	return l.note(l.client.Update(ctx, next, metav1.UpdateOptions{}))
}
