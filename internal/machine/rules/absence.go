package rules

import (
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file says what it means that reads miss an instance. The cloud is one witness and the
// kubelet another, and an instance counts as gone only when neither speaks for it.

// neverCame reports whether a request for ref, sent no later than the absence
// began, can no longer turn up.
func (p *pass) neverCame(ref cloud.Ref) bool {
	a, settle := p.Sighting.Absences[ref], p.Config.settle()
	rightAccount := len(p.intent.SeenWith) == 0 || a.Trusted >= settle
	return p.readable() && (a.Credible >= settle && rightAccount || a.Total >= settle && p.blindHoldOver(a))
}

// vanished reports whether an instance that once was has been missed for long
// enough to count as gone.
func (p *pass) vanished(ref cloud.Ref, end launchrecord.End, kubelet pulse) bool {
	//plant:absence
	a, hold := p.Sighting.Absences[ref], p.Config.AbsenceHold
	switch {
	//plant:absence-in-doubt
	case !p.readable() || kubelet == alive || kubelet == undecided:
		return false
	case p.blindHoldOver(a):
		return true
	case p.intent.Stage == launchrecord.Launched && end != launchrecord.Accepted && ref.ID == p.intent.Instance.ID:
		hold = p.Config.neverShown()
	case kubelet == silent, end == launchrecord.Accepted, p.intent.Stage == launchrecord.Failing,
		p.Subject.phase() == machinev1.PhaseFailed:
		// Something besides the absence says that it does no work.
	case !p.deleting() || p.intent.Stage == launchrecord.Claimed:
		// Its kubelet may be about to join.
		hold = p.Config.settle()
	}
	return a.Trusted >= hold && !a.Refuted
}

func (p *pass) blindHoldOver(a inventory.Absence) bool {
	return p.Config.BlindHold > 0 && a.Total >= p.Config.BlindHold
}

func (s Subject) confirmed() bool {
	return metav1.HasAnnotation(s.Machine.ObjectMeta, mapi.ConfirmAccountAnnotation)
}

// trustCredentials stores that the read's credentials reach the Machine's account.
func (p *pass) trustCredentials() {
	if !p.readable() || !p.intent.Stage.Stored() || spent(p.intent) {
		return
	}
	if p.Sighting.Familiar || p.Subject.confirmed() || p.instance != nil ||
		p.blindHoldOver(p.Sighting.Absences[p.Subject.ref(p.intent)]) {
		p.intent.Trust(p.Sighting.Credentials)
	}
	delete(p.m.Annotations, mapi.ConfirmAccountAnnotation)
}

// familiar reports whether the read was of the Machine's account, as far as anybody knows.
func (p *pass) familiar() bool {
	return p.Sighting.Familiar || slices.Contains(p.intent.SeenWith, p.Sighting.Credentials)
}

// foreign reports whether the record knows its account by other credentials than the read's.
func (p *pass) foreign() bool { return p.readable() && len(p.intent.SeenWith) > 0 && !p.familiar() }

// wrongAccountAdvice ends each message about credentials that may lead elsewhere.
const wrongAccountAdvice = "these credentials have never shown it, so they may be another account's; mend the Secret or, " +
	"if they are right, annotate the Machine with " + mapi.ConfirmAccountAnnotation + "=true"

// instanceUnseen words the wait from what is stored, so that a restart changes nothing.
func instanceUnseen(p *pass) *wait {
	message := "the cloud does not show its instance"
	node, _ := p.kubeletName()
	switch {
	case p.instance != nil:
		return nil
	case !p.familiar():
		message += ", and " + wrongAccountAdvice
	case p.intent.Stage == launchrecord.Launched &&
		p.Sighting.Absences[p.Subject.ref(p.intent)].Total < p.Config.settle():
		return starting
	case p.intent.Stage == launchrecord.Launched:
		message += fmt.Sprintf(", although it accepted the launch; it counts as gone after %s of such reads",
			p.Config.neverShown())
	case node != "":
		message += fmt.Sprintf("; it counts as gone only if the kubelet of Node %s stops renewing its Lease", node)
	default:
		message += fmt.Sprintf(", and no kubelet speaks for it; it counts as gone within %s of such reads",
			p.Config.settle())
	}
	return &wait{reason: conditions.InstanceMissing, message: message}
}

// accountUnconfirmed keeps a deletion from finding nothing to remove in the wrong account.
func accountUnconfirmed(p *pass) *wait {
	i := p.intent
	remains := i.SideResources || len(i.Memberships) > 0 ||
		slices.ContainsFunc(p.allHeld(), func(h launchrecord.Held) bool { return h.End != launchrecord.Terminated })
	if !remains || !p.foreign() {
		return nil
	}
	return &wait{reason: conditions.InstanceMissing,
		message: "the cloud does not show what was created for the Machine, and " + wrongAccountAdvice}
}

// accountLooksEmpty holds a launch back while the read that found no instance to
// adopt found none of the cluster's other instances either.
func accountLooksEmpty(p *pass) *wait {
	a := p.Sighting.Absences[p.Subject.ref(p.intent)]
	if !p.unlaunched() || !a.Blind || p.blindHoldOver(a) {
		return nil
	}
	return &wait{reason: conditions.AccountLooksEmpty,
		message: "none of the cluster's known instances is visible, as in a wrong account; " +
			"launching when one is, or when the Machines that report InstanceMissing have failed or gone"}
}
