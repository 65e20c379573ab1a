package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// A hookPoint is a point at which lifecycle hooks can stop a deletion. In Cluster API, a hook is
// an annotation with the point's prefix.
type hookPoint struct{ prefix string }

var (
	preDrain     = hookPoint{clusterv1.PreDrainDeleteHookAnnotationPrefix}
	preTerminate = hookPoint{clusterv1.PreTerminateDeleteHookAnnotationPrefix}
)

const (
	// minHookText is the Machine API's least length for a hook's name or owner.
	minHookText = 3
	// maxHookOwner is the Machine API's greatest length for a hook's owner.
	maxHookOwner = 512
	// maxKeyName is Kubernetes' greatest length for the part of an annotation's key after the slash.
	maxKeyName = 63
	// shortHookPrefix lengthens a name that is too short for the Machine API.
	shortHookPrefix = "cluster.x-k8s.io/"
)

// annotate adds the hooks to a Cluster API Machine's annotations. If a hook's name does not fit in
// a key, the name is shortened, and fullNames gets the name as it was.
func (p hookPoint) annotate(
	annotations map[string]string, hooks []machinev1.LifecycleHook, fullNames map[string]string,
) {
	for _, hook := range hooks {
		name := hook.Name
		if short, ok := strings.CutPrefix(name, shortHookPrefix); ok && len(short) < minHookText {
			name = short
		} else if strings.Contains(name, "/") || len(name) > maxKeyName {
			// The digest keeps two names apart that would otherwise be shortened to the same key.
			suffix := fmt.Sprintf("-%x", digest([]byte(name)))
			flat := strings.ReplaceAll(name, "/", "_")
			name = flat[:min(len(flat), maxKeyName-len(suffix))] + suffix
			fullNames[name] = hook.Name
		}
		annotations[p.prefix+"/"+name] = hook.Owner
	}
}

// read returns the hooks in the annotations. Hooks that are in before keep that order, and new
// hooks follow by name.
func (p hookPoint) read(
	annotations, fullNames map[string]string, before []machinev1.LifecycleHook, f findings,
) []machinev1.LifecycleHook {
	var hooks []machinev1.LifecycleHook
	for key, owner := range annotations {
		if !strings.HasPrefix(key, p.prefix) {
			continue
		}
		path := "metadata.annotations[" + key + "]"
		name, named := strings.CutPrefix(key, p.prefix+"/")
		switch length := utf8.RuneCountInString(owner); {
		case !named:
			f.block(path, "holds a deletion, but the Machine API needs a name after %s/", p.prefix)
		case length > maxHookOwner:
			f.block(path, "the Machine API allows a hook's owner %d characters", maxHookOwner)
		case length == 0:
			owner = "unknown"
		case length < minHookText:
			owner = strconv.Quote(owner)
		}
		if len(name) < minHookText {
			name = shortHookPrefix + name
		}
		hooks = append(hooks, machinev1.LifecycleHook{Name: cmp.Or(fullNames[name], name), Owner: owner})
	}
	position := func(h machinev1.LifecycleHook) int {
		if n := slices.IndexFunc(before, func(b machinev1.LifecycleHook) bool { return b.Name == h.Name }); n >= 0 {
			return n
		}
		return len(before)
	}
	slices.SortFunc(hooks, func(a, b machinev1.LifecycleHook) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), cmp.Compare(a.Name, b.Name))
	})
	return hooks
}
