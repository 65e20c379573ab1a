package election

import (
	"errors"
	"maps"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNoNamespace = apierrors.NewNotFound(corev1.Resource("namespaces"), home)

func terminatingError() error {
	err := apierrors.NewForbidden(coordinationv1.Resource("leases"), "",
		errors.New("the namespace is being terminated"))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	return err
}

// refuse empties the namespace home and answers its creates with an error, or for nil opens it again.
func (c *cluster) refuse(refusal error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusal = refusal
	maps.DeleteFunc(c.leases, func(_ string, l *coordinationv1.Lease) bool { return l.Namespace == home })
}

func TestOneReplicaLeadsWhereTheNamespaceDoesNotExist(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.refuse(errNoNamespace)
		first, second := c.muster("first"), c.muster("second")
		c.after(0, "they have just started", first)
		c.after(time.Minute, "both run", first)
		first.stop()
		c.after(2*time.Second, "the leader has resigned", second)
	})
}

func TestALeaderTakesTheLeasesOfANamespaceThatAppears(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.refuse(errNoNamespace)
		leader := c.muster("first")
		c.muster("second")
		c.refuse(nil)
		c.after(2*time.Second, "the namespace has appeared", leader)
		c.original(machineSet)
		c.muster("third")
		c.after(10*time.Minute, "others have started in it", leader)
	})
}

func TestALeaderYieldsToAnOriginalThatIsFirstInANewNamespace(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.refuse(errNoNamespace)
		c.muster("a")
		c.after(time.Second, "it leads", c.processes[0])
		c.refuse(nil)
		original := c.original(machineSet)
		c.after(2*time.Second, "the original has its Lease", original)
	})
}

func TestOneReplicaLeadsThroughoutTheDeletionOfItsNamespace(t *testing.T) {
	// The standby may look before the leader does, or after.
	for delay := time.Duration(0); delay < 2*time.Second; delay += 300 * time.Millisecond {
		scenario(t, func(c *cluster) {
			leader, standby := c.muster("first"), c.muster("second")
			c.after(time.Minute+delay, "both run", leader)
			c.refuse(terminatingError())
			for range 300 {
				c.after(100*time.Millisecond, "the Leases have gone", leader)
			}
			leader.cut.Store(true)
			c.after(10*time.Second+time.Millisecond, "the leader has been cut off")
			c.after(10*time.Second, "the backup Lease has run out", standby)
		})
	}
}

func TestAStandbyWaitsForALeaderThatCannotSeeItsLeasesGo(t *testing.T) {
	scenario(t, func(c *cluster) {
		leader, standby := c.muster("first"), c.muster("second")
		leader.cut.Store(true)
		c.refuse(terminatingError())
		c.after(9*time.Second, "the leader still acts", leader)
		c.after(6*time.Second, "its term runs")
		c.after(3*time.Second, "its term is over", standby)
	})
}

func TestReleaseFreesOnlyTheNamedReplicasLease(t *testing.T) {
	scenario(t, func(c *cluster) {
		leader := c.muster("first")
		release := func(replica string) {
			if err := ResignFor(t.Context(), &process{cluster: c}, home, replica); err != nil {
				c.t.Fatal(err)
			}
		}
		release("fir")
		c.after(time.Minute, "another replica was released", leader)
		leader.cut.Store(true)
		c.after(10*time.Second+time.Millisecond, "the leader has died")
		release("first")
		c.after(0, "it was released", c.muster("second"))
	})
}
