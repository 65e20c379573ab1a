package rules

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Where each API keeps user data in a Secret.
const (
	originalKey = "userData"
	valueKey    = "value"
	formatKey   = "format"
)

// Secrets are not watched: an edit is noticed within userDataRefresh, and a write of ours brings no pass.
const (
	userDataRefresh = 30 * time.Second
	afterUserData   = 50 * time.Millisecond
)

// copyUserData keeps Cluster API's copy of a Secret up to date, unless the Secret of that
// name there is somebody else's. It matters only to what has yet to launch.
func (p *pass) copyUserData(name string, launches bool) bool {
	if name == "" || p.trouble != nil || p.deleting() {
		return false
	}
	if launches {
		p.plan.Requeue = userDataRefresh
	}
	u := p.UserData
	var data []byte
	if u.Original != nil {
		data = u.Original.Data[originalKey]
	}
	want := map[string][]byte{valueKey: data, formatKey: formatOf(data)}
	var missing *finding
	switch {
	case u.Unreadable != nil:
		missing = found(conditions.UserDataMissing, "cannot read user-data Secret %s: %v", name, u.Unreadable)
	case u.Copy == nil && len(data) == 0:
		missing = found(conditions.UserDataMissing,
			"Secret %s/%s does not exist, and neither does %s/%s with the key %s",
			p.Namespace, name, p.MachineNamespace, name, originalKey)
	case u.Copy == nil:
		return p.writeUserData(Create, nil, &corev1.Secret{Data: want, ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Namespace, Name: name, Annotations: map[string]string{PairAnnotation: p.MachineNamespace},
		}})
	case p.Marked(u.Copy) && len(data) > 0:
		to := u.Copy.DeepCopy()
		to.Data = want
		return launches && p.writeUserData(Patch, u.Copy, to)
	case len(u.Copy.Data[valueKey]) == 0:
		missing = found(conditions.UserDataMissing, "Secret %s/%s has no key %s", p.Namespace, name, valueKey)
	}
	// It must not keep an object from going back to the side that may have the Secret.
	if launches && p.stored.requested == authority.ClusterAPI {
		p.noUserData = missing
	}
	return false
}

func (p *pass) writeUserData(verb Verb, from, to Object) (wrote bool) {
	if wrote = p.write(verb, from, to); wrote {
		p.plan.Requeue = afterUserData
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
