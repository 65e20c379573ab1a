package gcp

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/time/rate"
	"google.golang.org/api/option"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// noRetry turns off the library's retries. Every call passes it.
var noRetry = gax.WithRetry(nil)

// pageSize is the most that Compute Engine allows.
const pageSize = 500

// These say how often and for how long a change to a load balancer is polled. If the change takes
// longer, the next attempt finds it done.
const (
	pollInterval = time.Second
	pollTimeout  = 10 * time.Second
)

// zoneTimeout is the longest that a read waits for one zone.
const zoneTimeout = 10 * time.Second

// withZoneTimeout keeps a zone that hangs from using up the time that the other zones' answers need.
func withZoneTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := zoneTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/3)
	}
	return context.WithTimeout(ctx, timeout)
}

// guarded makes work fit to run in a goroutine of its own, where a panic would end the process.
func guarded(work func() error) func() error {
	return func() error { return cloud.Guard(work) }
}

// A constructor is one of the library's NewXRESTClient functions.
type constructor[Client any] func(context.Context, ...option.ClientOption) (Client, error)

// call makes one rate-limited request, and classifies its failure.
//
// Each request has a client of its own, over shared connections. The library sends list requests
// without their context, so only a transport that is bound to the context can enforce the deadline.
func call[Client, Reply any](
	ctx context.Context, a *account, name string, limiter *rate.Limiter,
	newClient constructor[Client],
	send func(Client) (Reply, error),
) (Reply, error) {
	var none Reply
	if err := sdkutil.TakeTurn(ctx, name, limiter); err != nil {
		return none, err
	}
	token, err := a.identity.token(ctx)
	if err != nil {
		return none, err
	}
	client, err := newClient(ctx, option.WithEndpoint(a.origin("compute")), option.WithHTTPClient(&http.Client{
		Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			return a.send(r.Clone(ctx), token)
		}),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	if err != nil {
		return none, cloud.Errorf(cloud.Blocked, "%s: %v", name, err)
	}
	reply, err := send(client)
	if err != nil {
		return none, classify(name, err)
	}
	return reply, nil
}

// origin returns where one of Google's services is. A custom endpoint replaces every service, so that whoever has
// pointed Muster away from Google never reaches it.
func (a *account) origin(service string) string {
	return cmp.Or(a.endpoint, "https://"+service+"."+a.identity.universe.domain)
}

// send completes a request that the library built.
func (a *account) send(r *http.Request, token string) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+token)
	if a.identity.quotaProject != "" {
		r.Header.Set("X-Goog-User-Project", a.identity.quotaProject)
	}
	if strings.HasSuffix(r.URL.Path, "/listInstances") {
		// The library sends its own request type here, instead of the documented body.
		const allMembers = `{"instanceState":"ALL"}`
		r.Body, r.GetBody, r.ContentLength = io.NopCloser(strings.NewReader(allMembers)), nil, int64(len(allMembers))
	}
	return a.transport.RoundTrip(r)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// list reads every page, with one rate-limited call for each. fetch should use the iterator's
// InternalFetch, which is the only way to ask the library for exactly one page.
func list[Client, Item any](
	ctx context.Context, a *account, name string, limiter *rate.Limiter,
	newClient constructor[Client],
	fetch func(c Client, pageToken string) (items []Item, next string, err error),
) ([]Item, error) {
	var all []Item
	for token := ""; ; {
		items, err := call(ctx, a, name, limiter, newClient, func(c Client) (items []Item, err error) {
			items, token, err = fetch(c, token)
			return items, err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if token == "" {
			return all, nil
		}
	}
}

// change makes a mutating call, and follows its operation for a short while. OpenShift's role cannot read regional
// operations, so a regional change passes shows, which reads from the resource whether the change is made.
func change[Client any](
	ctx context.Context, a *account, name string, newClient constructor[Client],
	send func(Client) (*compute.Operation, error), shows func(context.Context) (bool, error),
) error {
	op, err := call(ctx, a, name, a.pacer.writes, newClient, send)
	if err != nil {
		return err
	}
	var forbidden error
	err = wait.PollUntilContextTimeout(ctx, pollInterval, pollTimeout, true, func(ctx context.Context) (bool, error) {
		if forbidden == nil {
			err := a.poll(ctx, op)
			if shows == nil || !isForbidden(err) {
				return op.Done(), err
			}
			forbidden = err
		}
		return shows(ctx)
	})
	switch {
	case err != nil && forbidden != nil:
		return cloud.Errorf(cloud.Unknown, "%s: accepted, but not seen to take effect, and %v", name, forbidden)
	case wait.Interrupted(err):
		return cloud.Errorf(cloud.Unknown, "%s: accepted, and not finished yet", name)
	case err != nil:
		return cloud.Errorf(cloud.Unknown, "%s: accepted, but %v", name, err)
	}
	return operationFailure(name, op.Proto())
}

// poll brings an unfinished operation up to date.
func (a *account) poll(ctx context.Context, op *compute.Operation) error {
	if !op.Done() && a.pacer.operationReads.Wait(ctx) == nil {
		// Poll also returns an error for a failed operation. That is ignored here, because
		// operationFailure gives a better message.
		if err := op.Poll(ctx, noRetry); err != nil && !op.Done() {
			return classify("cannot read its operation", err)
		}
	}
	return nil
}
