package rules

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// The keys of a user-data Secret. The first is the Machine API's, and the others are Cluster API's.
const (
	machineAPIKey = "userData"
	valueKey      = "value"
	formatKey     = "format"
)

// Secrets are not watched, so the pass asks to be run again.
const (
	// userDataRefresh is how soon an edit to the Secret is noticed.
	userDataRefresh = 30 * time.Second
	// afterUserDataWrite is how soon the next pass follows Muster's own write of the Secret.
	afterUserDataWrite = 50 * time.Millisecond
)

// copyUserData keeps Cluster API's copy of a Secret up to date, unless somebody else made the Secret of
// that name there. mayLaunch is false for a Machine that has its instance: a missing copy is still
// created for it, but user data no longer matters enough to be refreshed or reported. A copy without
// a value always matters, because the AWS provider then fails every pass, and never terminates the instance.
func (p *pass) copyUserData(name string, mayLaunch bool) bool {
	if name == "" || p.syncFailure != nil || p.eitherDeleted() {
		return false
	}
	if mayLaunch {
		p.plan.Requeue = userDataRefresh
	}
	u := p.UserData
	var data []byte
	if u.Source != nil {
		data = u.Source.Data[machineAPIKey]
	}
	want := map[string][]byte{valueKey: data, formatKey: formatOf(data)}
	lacksValue := u.Copy != nil && len(u.Copy.Data[valueKey]) == 0
	matters := mayLaunch || lacksValue
	var missing *wait
	switch {
	case u.Unreadable != nil:
		missing = blockedBy(conditions.UserDataMissing, "cannot read user-data Secret %s: %v", name, u.Unreadable)
	case u.Copy == nil && len(data) == 0:
		missing = blockedBy(conditions.UserDataMissing,
			"Secret %s/%s does not exist, and neither does %s/%s with the key %s",
			p.Namespace, name, p.MachineNamespace, name, machineAPIKey)
	case u.Copy == nil:
		return p.writeUserData(Create, nil, &corev1.Secret{Data: want, ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Namespace, Name: name, Annotations: map[string]string{PairAnnotation: p.MachineNamespace},
		}})
	case p.Marked(u.Copy) && len(data) > 0:
		to := u.Copy.DeepCopy()
		to.Data = want
		return matters && p.writeUserData(Patch, u.Copy, to)
	case lacksValue:
		missing = blockedBy(conditions.UserDataMissing, "Secret %s/%s has no key %s", p.Namespace, name, valueKey)
	}
	// A missing Secret must not block a hand-over to the Machine API, which may well have its own.
	if matters && p.stored.requested == authority.ClusterAPI {
		p.userDataFailure = missing
	}
	return false
}

func (p *pass) writeUserData(verb Verb, from, to Object) bool {
	wrote := p.write(verb, from, to)
	if wrote {
		p.plan.Requeue = afterUserDataWrite
	}
	return wrote
}

func formatOf(data []byte) []byte {
	var config struct{ Ignition json.RawMessage }
	if json.Unmarshal(data, &config) == nil && config.Ignition != nil {
		return []byte("ignition")
	}
	return []byte("cloud-config")
}
