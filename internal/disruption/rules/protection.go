package rules

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Cluster API's annotations for a Machine that is to be left alone. Any value counts.
const (
	pausedAnnotation          = "cluster.x-k8s.io/paused"
	skipRemediationAnnotation = "cluster.x-k8s.io/skip-remediation"
)

// Protection returns what keeps planned work from the Machine, or nil. It knows of pods only if they have been read.
func (m Machine) Protection(now time.Time) *mapi.Protection {
	own := m.ownProtection(now)
	if own != nil || m.Node == nil || m.Lost {
		// Nothing runs on a lost instance, whatever its Node and its pods still say.
		return own
	}
	return cmp.Or(mapi.ProtectionOf(m.Node, "its Node", now), m.Pods.Protection)
}

// ownProtection returns the protection on the Machine itself, which stops every deletion that Muster originates.
func (m Machine) ownProtection(now time.Time) *mapi.Protection {
	return cmp.Or(m.annotated(pausedAnnotation), mapi.ProtectionOf(m.Machine, "it", now))
}

func (m Machine) annotated(key string) *mapi.Protection {
	if !metav1.HasAnnotation(m.ObjectMeta, key) {
		return nil
	}
	return &mapi.Protection{On: "it", Annotation: key}
}

// protected lets a Node or a pod hold only the deletions of a Machine that works. Otherwise anybody who
// may create a pod could stop repairs.
func protected(g *Gate, r Request) *Wait {
	var p *mapi.Protection
	switch {
	case r.Cause.YieldsToPods():
		p = r.Protection(g.in.Now)
	case r.Cause.isRepair():
		p = cmp.Or(r.annotated(skipRemediationAnnotation), r.ownProtection(g.in.Now))
	default:
		p = r.ownProtection(g.in.Now)
	}
	if p == nil {
		return nil
	}
	return waitUntilLifted(g.in.Now, p.Until, conditions.Protected, p.String())
}
