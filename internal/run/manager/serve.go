package manager

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// This file runs the manager and the webhook server, and stops them in the right order.

// webhookLinger is how long a stopping pod goes on serving the webhooks. Kubernetes signals a pod and removes its
// endpoint at the same time, so the API server sends it requests for a moment longer.
const webhookLinger = 5 * time.Second

// serve runs until ctx ends or something fails. The webhook server is not one of the manager's runnables, because the
// manager gives up the Lease only after those have stopped.
func (p *process) serve(ctx context.Context) error {
	if p.webhookServer == nil {
		return p.runManager(ctx)
	}
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return p.webhookServer.Start(serving) })
	group.Go(func() error {
		defer stopServing()
		err := p.runManager(running)
		if err == nil && ctx.Err() != nil && inPod() {
			p.manager.GetLogger().Info("Serving the webhooks until the pod's endpoint is gone", "for", webhookLinger)
			time.Sleep(webhookLinger)
		}
		return err
	})
	return group.Wait()
}

// runManager runs the manager until ctx ends or the manager fails. A manager whose cache has not synced ignores the end
// of ctx, so it is left behind. That is safe, because it has taken no Lease and started no controller.
func (p *process) runManager(ctx context.Context) error {
	synced := &syncNote{}
	if err := p.manager.Add(synced); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- p.manager.Start(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		if !synced.Load() {
			return nil
		}
		return <-ended
	}
}

// A syncNote turns true when the manager starts it, which is after the cache has synced and before the election.
type syncNote struct{ atomic.Bool }

func (n *syncNote) Start(context.Context) error {
	n.Store(true)
	return nil
}

func (*syncNote) NeedLeaderElection() bool { return false }

// draining returns a handler that loses no request when the process stops. Once ctx has ended, it tells each caller to
// close its connection, so that the next request goes to another replica.
func draining(ctx context.Context, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			rw.Header().Set("Connection", "close")
		}
		// The server's end would cancel the handler's reads, which have a timeout of their own.
		handler.ServeHTTP(rw, r.WithContext(context.WithoutCancel(r.Context())))
	})
}
