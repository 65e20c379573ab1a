package lint

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// checkPolicy repeats the CRD's CEL rules, because muster does not link CEL. It also reports the fields that the
// controller would ignore for any set.
func (c *checker) checkPolicy(object yamlfile.Value) {
	var spec v1alpha1.MachineSetPolicySpec
	if written := object.Field("spec"); written.Type != yamlfile.Map || json.Unmarshal(written.JSON(), &spec) != nil {
		return // The earlier checks name the values that cannot be decoded.
	}
	if spec.Rollout != nil {
		c.checkRollout(*spec.Rollout)
	}
	if spec.Fallback != nil {
		c.checkFallback(*spec.Fallback, object.Field("spec").Field("fallback").Field("onDemand").Type == yamlfile.Bool)
	}
	if len(spec.Zones) > 0 && !slices.ContainsFunc(spec.Zones, func(z v1alpha1.Zone) bool { return !z.Evacuate }) {
		c.refuse("spec.zones", "must not evacuate every zone; add a zone for the Machines to go to")
	}
	c.refuseNew(machinesetrules.IgnoredFields(spec))
}

func (c *checker) checkRollout(r v1alpha1.Rollout) {
	const surge = "spec.rollout.maxSurge"
	c.checkCount(surge, r.MaxSurge)
	c.checkCount("spec.rollout.maxUnavailable", r.MaxUnavailable)
	isZero := func(v *intstr.IntOrString) bool { return *v == intstr.FromInt32(0) || v.StrVal == "0%" }
	noneUnavailable := r.MaxUnavailable == nil || isZero(r.MaxUnavailable)
	if r.MaxSurge != nil && isZero(r.MaxSurge) && noneUnavailable {
		c.refuse(surge, "must not be zero while maxUnavailable is, or no Machine could be replaced")
	}
}

func (c *checker) checkFallback(f v1alpha1.Fallback, hasOnDemand bool) {
	if len(f.InstanceTypes) == 0 && !hasOnDemand {
		c.refuse("spec.fallback", "must give instanceTypes or onDemand")
	}
	named := map[string]bool{}
	for n, name := range f.InstanceTypes {
		if named[name] {
			c.refuse(yamlfile.ItemPath("spec.fallback.instanceTypes", n), "%q is used by an earlier item", name)
		}
		named[name] = true
	}
	const limit = "spec.fallback.maxOnDemand"
	c.checkCount(limit, f.MaxOnDemand)
	if f.MaxOnDemand != nil && !f.OnDemand {
		c.refuse(limit, "needs onDemand: true")
	}
}

func (c *checker) checkCount(path string, v *intstr.IntOrString) {
	if problem := disruptionrules.CountProblem(v); problem != "" {
		c.refuse(path, "%s", problem)
	}
}
