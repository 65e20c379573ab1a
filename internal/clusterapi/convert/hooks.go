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

// A hookPoint is a point in a deletion. Cluster API's hooks are annotations with its prefix.
type hookPoint struct{ prefix string }

var (
	preDrain     = hookPoint{clusterv1.PreDrainDeleteHookAnnotationPrefix}
	preTerminate = hookPoint{clusterv1.PreTerminateDeleteHookAnnotationPrefix}
)

const (
	// The Machine API's bounds for a hook's name and owner, and an annotation's for its name.
	minHookText, maxHookOwner, maxKeyName = 3, 512, 63
	// shortHookPrefix lengthens a name that is too short for the Machine API.
	shortHookPrefix = "cluster.x-k8s.io/"
)

// annotate adds the hooks to a Cluster API Machine's annotations.
func (p hookPoint) annotate(annotations map[string]string, hooks []machinev1.LifecycleHook, record map[string]string) {
	for _, hook := range hooks {
		name := hook.Name
		if short, ok := strings.CutPrefix(name, shortHookPrefix); ok && len(short) < minHookText {
			name = short
		} else if strings.Contains(name, "/") || len(name) > maxKeyName {
			// The digest keeps apart names that are flattened or cut alike.
			suffix := fmt.Sprintf("-%x", digest([]byte(name)))
			flat := strings.ReplaceAll(name, "/", "_")
			name = flat[:min(len(flat), maxKeyName-len(suffix))] + suffix
			record[name] = hook.Name
		}
		annotations[p.prefix+"/"+name] = hook.Owner
	}
}

// read returns the hooks in the order of those they replace, and then by name.
func (p hookPoint) read(
	annotations, record map[string]string, before []machinev1.LifecycleHook, f findings,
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
		hooks = append(hooks, machinev1.LifecycleHook{Name: cmp.Or(record[name], name), Owner: owner})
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
