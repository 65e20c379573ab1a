package rules

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
)

// The methods in this file give a controller the webhooks' answers, for an object that
// may have been stored while the webhooks were down. They need Rules.Cluster to be set.
//
// On OpenShift the webhooks are the cluster's own, and their rules differ between releases. A Machine that they have
// admitted must stay as it is, or the ControlPlaneMachineSet operator would replace it, and must be launched.

// WithDefaults returns a copy of a Machine with its defaults, or m itself if it lacks none. It
// fails when it cannot tell whether a default Secret exists, because guessing that the Secret is
// missing would launch the instance with the controller's own identity.
func (r Rules) WithDefaults(m *machinev1.Machine) (*machinev1.Machine, error) {
	r.admitted = r.openShift()
	var unreadable error
	hasSecret := r.Cluster.HasSecret
	r.Cluster = &Cluster{Platform: r.platform(), HasSecret: func(ref cloud.SecretRef) (bool, error) {
		exists, err := hasSecret(ref)
		if err != nil {
			unreadable = cmp.Or(unreadable,
				fmt.Errorf("cannot tell whether the default Secret %s exists: %w", ref, err))
		}
		return exists, err
	}}
	given := launchInputs(m)
	filled := r.Default(Machine, given)
	if unreadable != nil || bytes.Equal(filled, given) {
		return m, unreadable
	}
	o, _ := read(Machine, filled)
	m = m.DeepCopy()
	m.Labels, m.Spec.ProviderSpec = o.labels, o.spec.ProviderSpec
	return m, nil
}

// CheckLaunch returns the errors for which Validate would refuse a new Machine's
// providerSpec, or nil. Their paths start at the providerSpec, like those of the other errors
// that fail a Machine. On OpenShift it returns only those with which a launch would do the wrong thing.
func (r Rules) CheckLaunch(m *machinev1.Machine) *cloud.Error {
	o, _ := read(Machine, launchInputs(m))
	provider := r.provider(o)
	if provider == nil {
		return nil
	}
	if r.openShift() {
		return cloud.Classify(r.reviewAdmitted(provider, r.candidate(o)).Err())
	}
	// A missing Secret brings only a warning, and warnings are dropped here, so no Secret is read.
	r.Cluster = &Cluster{Platform: r.platform(), HasSecret: func(cloud.SecretRef) (bool, error) { return true, nil }}
	return cloud.Classify(errorsFirst(r.review(provider, r.candidate(o))).Err())
}

// reviewAdmitted finds a misspelt field, and the lack of user data. A spec that the provider cannot parse fails anyway.
func (r Rules) reviewAdmitted(provider cloud.Admitter, c cloud.Candidate) cloud.Findings {
	found := r.Providers.Misspelt(provider, c)
	if spec, err := provider.Parse(c.Machine); found == nil && err == nil && spec.UserDataSecret == "" {
		found.Refuse("userDataSecret.name", "is required")
	}
	return found
}

// launchInputs returns, as JSON, the parts of a Machine that the providerSpec's rules read.
func launchInputs(m *machinev1.Machine) []byte {
	raw, _ := json.Marshal(machinev1.Machine{ // This cannot fail, because the providerSpec came from JSON.
		ObjectMeta: metav1.ObjectMeta{
			Namespace: m.Namespace, Name: m.Name, GenerateName: m.GenerateName, Labels: m.Labels,
		},
		Spec: machinev1.MachineSpec{
			// The labels for the Node can mark a Machine as control plane.
			ObjectMeta:   machinev1.ObjectMeta{Labels: m.Spec.Labels},
			ProviderSpec: m.Spec.ProviderSpec,
		},
	})
	return raw
}
