package rules

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
)

// This file finds near misses: client requests whose name has the first label of a Machine's name, and is not one that
// the Machine's Node may take. A kubelet makes such a request when its host's name is short, or in another domain. A
// near miss only explains a join. It never leads to an approval, because a first label need not be unique.

// NearMissKeys returns the keys that a Machine which waits for its first Node shares with its near misses.
func NearMissKeys(m *machinev1.Machine) []string {
	if m.Status.NodeRef != nil || len(dnsNames(m, corev1.NodeInternalDNS)) == 0 {
		return nil
	}
	var keys []string
	// The first label of a name with a dot comes from the set's name, so all of the set's Machines would share it.
	if !strings.Contains(m.Name, ".") {
		keys = append(keys, nearMissKey(m.Name))
	}
	for _, name := range dnsNames(m, corev1.NodeInternalDNS, corev1.NodeHostName) {
		keys = append(keys, nearMissKey(name))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Keys returns the Node name that a request asks for and, for a client request, the key that it shares with the
// Machines of which it may be a near miss.
func (r Request) Keys() []string {
	switch {
	case r.Node == "":
		return nil
	case r.Kind == Client:
		return []string{r.Node, nearMissKey(r.Node)}
	}
	return []string{r.Node}
}

// CanBeFrom reports whether a request is recent enough to come from the Machine's instance.
func (r Request) CanBeFrom(m *machinev1.Machine) bool { return !predates(r, m) }

// nearMissKey returns a key that no Node can have as its name.
func nearMissKey(name string) string {
	label, _, _ := strings.Cut(name, ".")
	return label + ".*"
}
