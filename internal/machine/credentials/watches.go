package credentials

import (
	"context"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/run/loop"
)

// Controller describes the credentials controller and its watches. Its keys name Secrets.
func (r *Reconciler) Controller() loop.Controller {
	// The delay lets one pass over a Secret cover a burst of changes to its Machines.
	delay := loop.After(250 * time.Millisecond)
	return loop.Controller{
		Name: "credentials", Workers: 1, FirstRetry: time.Second, Reconcile: r.Reconcile,
		Watches: []loop.Watch{
			{Kind: loop.Machines, When: needsMayDiffer, Keys: loop.OldAndNew(r.secretsOf), Delay: delay},
			{Kind: loop.ProtectedSecrets, Keys: loop.Itself, Delay: delay},
		},
	}
}

func needsMayDiffer(c loop.Change) bool {
	return c.AddedOrRemoved() || !sameNeeds(c.Old.(*machinev1.Machine), c.New.(*machinev1.Machine))
}

func (r *Reconciler) secretsOf(ctx context.Context, m loop.Object) ([]loop.Key, error) {
	platform, err := r.API.Platform(ctx)
	var keys []loop.Key
	for _, name := range secretNames(m.(*machinev1.Machine), r.Providers, platform) {
		keys = append(keys, loop.Key{Namespace: m.GetNamespace(), Name: name})
	}
	return keys, err
}
