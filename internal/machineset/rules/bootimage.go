package rules

import (
	"fmt"

	machinerules "github.com/muster/muster/internal/machine/rules"
)

// keepsOlderImages reports whether the rollout leaves a Machine alone whose only difference is the boot image that
// OpenShift's machine-config operator keeps up to date.
func (p *policyPass) keepsOlderImages() bool {
	return p.spec.Rollout != nil && !p.spec.Rollout.ReplaceOnNewImage
}

// outdateFailedImages makes a Machine with an older image out of date if it cannot join. That image may be the
// cause, and the Machine would otherwise stall a rollout even after the template's image is corrected.
func (p *policyPass) outdateFailedImages() {
	for _, m := range p.all {
		if m.olderImage && !m.joined() && m.stallsRollout() {
			p.compare(m, machinerules.LaunchedSpec(m.Machine), false)
			m.due = p.dueOf(m)
		}
	}
}

// describeOlderImages says how many Machines keep an older image, and how to replace them. It returns "" for none.
func (p *policyPass) describeOlderImages() string {
	n := p.plan.Status.OlderImage
	if n == 0 {
		return ""
	}
	who := fmt.Sprintf("%d Machines have", n)
	if n == 1 {
		who = "1 Machine has"
	}
	return who + " an older image than the template, which on OpenShift starts no rollout; " +
		"to replace such Machines, run muster rollout restart or set spec.rollout.replaceOnNewImage"
}
