package convert

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
)

// reservedTaint reports whether Cluster API's admission refuses a taint.
func reservedTaint(key string) bool {
	switch key {
	case clusterv1.NodeUninitializedTaint.Key, clusterv1.NodeOutdatedRevisionTaint.Key,
		clusterv1.NodeRoleLabelPrefix + "/master", clusterv1.NodeRoleLabelPrefix + "/control-plane":
		return true
	case corev1.TaintNodeOutOfService:
		return false
	}
	return domainOf(key) == "node.kubernetes.io" || domainOf(key) == "node.cloudprovider.kubernetes.io"
}

// taintsToCAPI gives every taint the propagation Always, because the Machine API too puts a removed taint back.
func taintsToCAPI(taints []corev1.Taint, f findings) (out []clusterv1.MachineTaint) {
	for n, t := range taints {
		path := fmt.Sprintf("spec.taints[%d]", n)
		switch {
		case reservedTaint(t.Key):
			f.block(path+".key", "Cluster API reserves %q", t.Key)
		case !slices.Contains(machinerules.TaintEffects, t.Effect):
			f.block(path+".effect", "want one of %v, got %q", machinerules.TaintEffects, t.Effect)
		case slices.ContainsFunc(taints[:n], func(earlier corev1.Taint) bool { return earlier.MatchTaint(&t) }):
			f.block(path, "repeats the key and effect of an earlier taint")
		case t.TimeAdded != nil:
			f.warn(path+".timeAdded", "is not copied")
		}
		out = append(out, clusterv1.MachineTaint{Key: t.Key, Value: t.Value, Effect: t.Effect,
			Propagation: clusterv1.MachineTaintPropagationAlways})
	}
	if len(out) > 0 {
		f.warn("spec.taints", "need Cluster API's feature gate MachineTaintPropagation")
	}
	return out
}

func taintsFromCAPI(taints []clusterv1.MachineTaint, before []corev1.Taint, f findings) (out []corev1.Taint) {
	for n, t := range taints {
		if t.Propagation != clusterv1.MachineTaintPropagationAlways {
			f.block(fmt.Sprintf("spec.taints[%d].propagation", n),
				"must be Always, because the Machine API puts a removed taint back")
		}
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
		if k := slices.IndexFunc(before, func(b corev1.Taint) bool { return b.MatchTaint(&taint) }); k >= 0 {
			taint.TimeAdded = before[k].TimeAdded
		}
		out = append(out, taint)
	}
	return out
}

// drainSeconds parses a drain timeout. It rounds up, because zero seconds means no limit to Cluster API.
func drainSeconds(value string) (int32, bool) {
	d, err := time.ParseDuration(value)
	seconds := math.Ceil(d.Seconds())
	if err != nil || d <= 0 || seconds > math.MaxInt32 {
		return 0, false
	}
	return int32(seconds), true
}

func drainTimeoutToCAPI(annotations map[string]string, before *int32, f findings) *int32 {
	value, set := annotations[mapi.DrainTimeoutAnnotation]
	seconds, ok := drainSeconds(value)
	if set && !ok {
		f.block("metadata.annotations["+mapi.DrainTimeoutAnnotation+"]", "want a positive duration such as 10m, got %q",
			value)
	}
	switch seconds {
	case ptr.Deref(before, 0):
		return before
	case 0:
		return nil
	}
	return &seconds
}

func drainTimeoutFromCAPI(annotations map[string]string, seconds int32, before string) {
	if seconds <= 0 {
		return
	}
	if was, _ := drainSeconds(before); was != seconds {
		before = (time.Duration(seconds) * time.Second).String()
	}
	annotations[mapi.DrainTimeoutAnnotation] = before
}
