package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
)

// This file serves the command line: it tells a sandbox from a real cluster.

// SandboxHeader is on a sandbox's answer to /version, which every client may ask for. Its value,
// encoded as a URL's query, is the environment that leads to the simulated clouds. Unlike an object,
// a header cannot be deleted from a sandbox, nor planted in a real cluster by its users.
const SandboxHeader = "Muster-Sandbox"

// SandboxEnv returns the environment in the SandboxHeader, or nil if the cluster is no sandbox. It takes at
// most 30 s, unless ctx has a deadline of its own.
func SandboxEnv(ctx context.Context, config *rest.Config) (url.Values, error) {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath("version").String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	reply, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	defer func() { _ = reply.Body.Close() }()
	switch env := reply.Header.Get(SandboxHeader); {
	case env != "":
		return url.ParseQuery(env)
	case reply.StatusCode == http.StatusOK || reply.StatusCode == http.StatusForbidden ||
		reply.StatusCode == http.StatusNotFound:
		return nil, nil
	}
	// A sandbox that is starting, or that refuses the credentials, must not pass for a real cluster.
	return nil, fmt.Errorf("connect to %s: the API server answered %s", config.Host, reply.Status)
}
