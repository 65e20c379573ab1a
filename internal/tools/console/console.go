// Package console serves Muster's web page. It follows the cluster with the
// caller's credentials, and takes every word about a Machine's state from package
// report, so that it cannot disagree with the CLI.
//
// The page asks for what changed, more than once a second. Holding no connection
// open keeps any number of tabs within a browser's limit of six to one server.
package console

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
)

// Options say what a console shows, and where.
type Options struct {
	// Client has the caller's credentials, and kube.Scheme.
	Client client.WithWatch
	// Namespace is "" for all.
	Namespace string
	// Cluster names the cluster on the page.
	Cluster  string
	Listener net.Listener
	// Hosts are names that the console answers to, besides localhost.
	Hosts []string
	// Providers tell a rollout's old Machines from its new. No cloud is called.
	Providers cloud.Providers
	// Sandbox is nil for a real cluster.
	Sandbox Sandbox
}

// A Console is one run of the server, with a token of its own.
type Console struct {
	Options
	token   string
	cluster *cluster
	fleet   fleetView
}

// New returns a console that is yet to Run.
func New(o Options) *Console {
	c := &Console{Options: o, token: rand.Text(), cluster: newCluster(o.Client, o.Namespace)}
	c.fleet.cluster = c.cluster
	return c
}

// URL lets its holder in. The token is in the fragment, which browsers never
// send, so it reaches no log and no Referer.
func (c *Console) URL() string {
	address := c.Listener.Addr().String()
	if host, port, _ := net.SplitHostPort(address); net.ParseIP(host).IsUnspecified() {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	return "http://" + address + "/#token=" + c.token
}

// Loopback reports whether only this computer can reach the console.
func (c *Console) Loopback() bool {
	address, ok := c.Listener.Addr().(*net.TCPAddr)
	return ok && address.IP.IsLoopback()
}

// Run serves until ctx ends, and closes the listener.
func (c *Console) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	server := &http.Server{Handler: c.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	running.Go(func() {
		<-ctx.Done()
		_ = server.Close()
	})
	c.cluster.start(ctx)
	if err := server.Serve(c.Listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (c *Console) handler() http.Handler {
	api := http.NewServeMux()
	api.Handle("GET /api/fleet", answer(c.getFleet))
	api.Handle("GET /api/machines/{namespace}/{name}", answer(c.getMachine))
	api.Handle("POST /api/machines/{namespace}/{name}/delete", perform(c.deleteMachine))
	api.Handle("GET /api/sets/{namespace}/{name}", answer(c.getSet))
	api.Handle("GET /api/sets/{namespace}/{name}/scale", answer(c.previewScale))
	api.Handle("POST /api/sets/{namespace}/{name}/scale", perform(c.scale))
	api.Handle("GET /api/checks/{namespace}/{name}", answer(c.getCheck))
	if c.Sandbox != nil {
		api.Handle("POST /api/machines/{namespace}/{name}/instance", perform(c.actOnInstance))
		api.Handle("POST /api/faults", perform(c.switchFault))
	}
	mux := http.NewServeMux()
	mux.Handle("/api/", c.requireToken(api))
	servePage(mux)
	return c.guard(mux)
}
