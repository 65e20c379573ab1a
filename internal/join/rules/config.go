package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Config is what the operator has chosen.
type Config struct {
	Mode      Mode
	Bootstrap Identity
	// OverdueAfter is how long a join may take before the Machine's Ready condition names the missing step.
	OverdueAfter time.Duration
	// Namespace is the namespace whose Machines Muster watches, or "" for all.
	Namespace string
}

// DefaultConfig is what muster run uses unless told otherwise.
var DefaultConfig = Config{Mode: All, Bootstrap: OpenShift, OverdueAfter: 10 * time.Minute}

// Mode says which certificates are approved.
type Mode string

// The modes.
const (
	All         Mode = "all"
	ServingOnly Mode = "serving"
	None        Mode = "none"
)

// MarshalText lets a Mode be a flag.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m), nil }

// UnmarshalText refuses an unknown mode.
func (m *Mode) UnmarshalText(text []byte) error {
	if !slices.Contains([]Mode{All, ServingOnly, None}, Mode(text)) {
		return fmt.Errorf("must be %s, %s or %s", All, ServingOnly, None)
	}
	*m = Mode(text)
	return nil
}

// Identity says who makes a kubelet's first request: one of the constants, or the
// group of some bootstrap tokens.
type Identity string

// The identities that have names.
const (
	OpenShift Identity = "openshift"
	Kubeadm   Identity = "kubeadm"
)

const (
	authenticated = "system:authenticated"

	openShiftNamespace = "openshift-machine-config-operator"
	openShiftUser      = "system:serviceaccount:" + openShiftNamespace + ":node-bootstrapper"

	tokenUserPrefix = "system:bootstrap:"
	tokenGroup      = "system:bootstrappers"
	kubeadmGroup    = tokenGroup + ":kubeadm:default-node-token"
)

// MarshalText lets an Identity be a flag.
func (i Identity) MarshalText() ([]byte, error) { return []byte(i), nil }

// UnmarshalText refuses a group that no bootstrap token can have.
func (i *Identity) UnmarshalText(text []byte) error {
	id := Identity(text)
	if id != OpenShift && id != Kubeadm && !strings.HasPrefix(string(text)+":", tokenGroup+":") {
		return fmt.Errorf("must be %s, %s, or a group of bootstrap tokens such as %s:workers", OpenShift, Kubeadm,
			tokenGroup)
	}
	*i = id
	return nil
}

func (i Identity) includes(user string, groups []string) bool {
	if i == OpenShift {
		return user == openShiftUser &&
			sameSet(groups, "system:serviceaccounts:"+openShiftNamespace, "system:serviceaccounts", authenticated)
	}
	return strings.HasPrefix(user, tokenUserPrefix) && containsAll(groups, tokenGroup, i.group(), authenticated)
}

func (i Identity) group() string {
	if i == Kubeadm {
		return kubeadmGroup
	}
	return string(i)
}

func (i Identity) describe() string {
	if i == OpenShift {
		return openShiftUser + " with a service account's groups"
	}
	return "a bootstrap token in the group " + i.group()
}

func containsAll[T comparable](have []T, want ...T) bool {
	return !slices.ContainsFunc(want, func(w T) bool { return !slices.Contains(have, w) })
}

func sameSet[T comparable](have []T, want ...T) bool {
	return containsAll(have, want...) && containsAll(want, have...)
}
