package gcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

// This file has the calls that only checks make. Most are built by hand, because each is a path and little else, and
// the libraries of IAM and Resource Manager are large.

const computePath = "/compute/v1/"

// getResource reads a resource of Compute Engine by its relative name.
func (a *account) getResource(ctx context.Context, name, path string) error {
	_, err := a.callByPath(ctx, name, http.MethodGet, "compute", computePath+path, nil)
	return err
}

// testPermissions returns those of the permissions that the credentials have on a resource. It changes nothing.
func (a *account) testPermissions(ctx context.Context, service, path string, permissions []string) ([]string, error) {
	const name = "testIamPermissions"
	type message struct {
		Permissions []string `json:"permissions"`
	}
	method := "/v1/" + path + ":" + name
	if service == "compute" {
		method = computePath + path + "/" + name
	}
	question, _ := json.Marshal(message{permissions}) // Strings always encode.
	reply, err := a.callByPath(ctx, name, http.MethodPost, service, method, question)
	if err != nil {
		return nil, err
	}
	var answer message
	if err := json.Unmarshal(reply, &answer); err != nil {
		return nil, classify(name, err)
	}
	return answer.Permissions, nil
}

// outOfReach is the failure to get any answer from a service that only checks use. A network that admits just what
// Machines need causes it for good.
type outOfReach struct{ error }

func (e outOfReach) Unwrap() error { return e.error }

// callByPath makes one rate-limited request, and returns its reply's body or a classified failure.
func (a *account) callByPath(ctx context.Context, name, method, service, path string, body []byte) ([]byte, error) {
	if err := sdkutil.TakeTurn(ctx, name, a.pacer.reads); err != nil {
		return nil, err
	}
	token, err := a.identity.token(ctx)
	if err != nil {
		return nil, err
	}
	// A host that a firewall hides must not use up the time of the checks that follow.
	limited, cancel := withZoneTimeout(ctx)
	defer cancel()
	link := a.origin(service) + (&url.URL{Path: path}).EscapedPath()
	request, err := http.NewRequestWithContext(limited, method, link, bytes.NewReader(body))
	if err != nil {
		return nil, classify(name, err)
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := a.send(request, token)
	if err != nil && service != "compute" && ctx.Err() == nil {
		return nil, outOfReach{fmt.Errorf("the service %s is out of reach: %w", service, classify(name, err))}
	}
	if err != nil {
		return nil, classify(name, err)
	}
	defer func() { _ = reply.Body.Close() }()
	if err := googleapi.CheckResponse(reply); err != nil {
		return nil, classify(name, err)
	}
	if body, err = io.ReadAll(reply.Body); err != nil {
		return nil, classify(name, err)
	}
	return body, nil
}

// listOneInstance makes the cheapest call that needs the permission to list instances.
func (a *account) listOneInstance(ctx context.Context) error {
	_, err := call(ctx, a, listCall, a.pacer.heavyReads, compute.NewInstancesRESTClient,
		func(c *compute.InstancesClient) (string, error) {
			request := &computepb.AggregatedListInstancesRequest{Project: a.project}
			_, next, err := c.AggregatedList(ctx, request, noRetry).InternalFetch(1, "")
			return next, err
		})
	return err
}
