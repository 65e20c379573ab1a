// Package marker holds the strings with which a manifest makes a simulated kubelet misbehave, and the
// label by which a kubelet's certificate requests are found.
package marker

const (
	// NeverJoin anywhere in an instance's user data keeps it from starting a kubelet.
	NeverJoin = "muster-sandbox:never-join"
	// BadRequest anywhere in an instance's user data puts a DNS name in the request for a client
	// certificate. Muster does not approve such a request, and Kubernetes does not sign it.
	BadRequest = "muster-sandbox:bad-request"
	// TerminationTime is the annotation that says how long a pod takes to stop, as a duration. The pod's
	// grace period still limits that time.
	TerminationTime = "sandbox.muster.dev/termination-time"
	// Instance is the label that holds the ID of the instance that made a certificate request.
	Instance = "sandbox.muster.dev/instance"
)
