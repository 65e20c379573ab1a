package cli

import (
	"context"
	"encoding/json"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// annotateMachine sets an annotation, or removes it if value is nil, and updates m from the reply. The patch has the
// UID, so that it fails for a newer Machine of the same name.
func annotateMachine(ctx context.Context, c client.Client, m *machinev1.Machine, key string, value *string) error {
	annotations, _ := json.Marshal(map[string]*string{key: value}) // Strings have a JSON form.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":%s}}`, m.UID, annotations)
	// The reply goes into an empty object, because decoding would not remove a key from m's annotations.
	reply := &machinev1.Machine{}
	reply.Namespace, reply.Name = m.Namespace, m.Name
	if err := c.Patch(ctx, reply, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("cannot change Machine %s: %w", m.Name, withAdvice(err))
	}
	*m = *reply
	return nil
}
