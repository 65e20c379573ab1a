package election

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// errNeedsSpare asks for another attempt, with the spare Lease.
var errNeedsSpare = errors.New("its namespace takes no new Lease")

// namespaceTerminating reports whether a create failed because the namespace is being deleted.
func namespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// namespaceRefuses reports whether a create failed as it would for anybody: the namespace
// is being deleted, or does not exist.
func namespaceRefuses(err error) bool { return namespaceTerminating(err) || apierrors.IsNotFound(err) }

func (c *Candidate) newSpare() *lease {
	spare := c.lease(Spare(c.config.Namespace), c.config.Duration)
	c.config.Log.Info(
		"The namespace of the Leases does not exist or is being deleted, so a spare Lease decides between replicas",
		"namespace", c.config.Namespace, "spare", spare.key.String())
	return spare
}

// takeOne writes a Lease that is available, or finds that nobody can hold it.
func (c *Candidate) takeOne(ctx context.Context, l *lease) error {
	err := l.write(ctx, c.identity)
	if l.object != nil || l == c.spare || !namespaceRefuses(err) {
		return err
	}
	if namespaceTerminating(err) && c.terminating.IsZero() {
		c.terminating = time.Now()
	}
	switch {
	case l == c.own && c.spare == nil:
		return errNeedsSpare
	case time.Since(c.terminating) <= c.config.Duration:
		// The Lease may have been deleted under a leader, which by then has the spare or has stopped.
		return fmt.Errorf("it went with its namespace, and its last holder has %s to stop", c.config.Duration)
	}
	return nil
}

// restore creates a leader's missing Lease, unless nobody can.
func (c *Candidate) restore(ctx context.Context, l *lease) error {
	if err := l.write(ctx, c.identity); err != nil && !namespaceRefuses(err) {
		return fmt.Errorf("create Lease %s: %w", l.key, err)
	}
	return nil
}

// moveToSpare keeps a leader in office once the own Lease has gone with its namespace. A
// holder that the spare names is not acting, for it would have lost to the own Lease.
func (c *Candidate) moveToSpare(ctx context.Context) error {
	spare := c.newSpare()
	err := spare.read(ctx)
	if err == nil {
		err = spare.write(ctx, c.identity)
	}
	if err != nil {
		return fmt.Errorf("take Lease %s: %w", spare.key, err)
	}
	c.spare = spare
	return nil
}
