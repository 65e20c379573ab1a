package manager

import (
	"context"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/muster/muster/internal/machine/credentials"
	"github.com/muster/muster/internal/run/kube"
)

// credentialsDelay lets one pass over a Secret answer for a burst of changes to its Machines.
const credentialsDelay = 250 * time.Millisecond

func (p parts) addCredentials() error {
	labelled, err := kube.NewSecretInformer(p.manager, p.Namespace, credentials.Label)
	if err != nil {
		return err
	}
	err = p.manager.Add(manager.RunnableFunc(func(ctx context.Context) error {
		labelled.RunWithContext(ctx)
		return nil
	}))
	if err != nil {
		return err
	}
	itself := concerned(func(_ context.Context, secret client.Object) ([]types.NamespacedName, error) {
		return []types.NamespacedName{client.ObjectKeyFromObject(secret)}, nil
	})
	needsMayDiffer := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !credentials.SameNeeds(e.ObjectOld.(*machinev1.Machine), e.ObjectNew.(*machinev1.Machine))
	}}
	r := &credentials.Reconciler{API: p.cluster, Providers: p.Providers, Now: p.scheduler.Now}
	return builder.ControllerManagedBy(p.manager).Named("credentials").
		WithOptions(controller.Options{
			ReconciliationTimeout: time.Minute,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second,
				30*time.Second),
		}).
		Watches(&machinev1.Machine{}, concerned(p.secretsOfMachine).after(credentialsDelay),
			builder.WithPredicates(needsMayDiffer)).
		WatchesRawSource(&source.Informer{Informer: labelled, Handler: itself.after(credentialsDelay)}).
		Complete(pass(r.Reconcile))
}

func (p parts) secretsOfMachine(ctx context.Context, m client.Object) ([]types.NamespacedName, error) {
	platform, err := p.cluster.Platform(ctx)
	var keys []types.NamespacedName
	for _, name := range credentials.Names(m.(*machinev1.Machine), p.Providers, platform) {
		keys = append(keys, types.NamespacedName{Namespace: m.GetNamespace(), Name: name})
	}
	return keys, err
}
