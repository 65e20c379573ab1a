// Package controlplane runs Kubernetes inside this process: etcd, kube-apiserver, the scheduler, and the
// Kubernetes controllers that matter to a Machine's lifecycle. Start with controlplane.go.
//
// Kubernetes keeps global state, so a process has one control plane, which lasts until the process exits.
// Exiting is as safe as a graceful stop, because etcd logs every write before it answers, and exiting
// avoids the wait for watches to end.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/muster/muster/internal/sandbox/pki"
	"github.com/muster/muster/internal/sandbox/statedir"
)

// Config says where a control plane lives.
type Config struct {
	Dir statedir.Dir
	CA  *pki.CA
	// Listener is where the API server listens.
	Listener net.Listener
	// Log receives the logs of everything but etcd.
	Log io.Writer
	// Audited is a user whose requests go to the audit log, or "".
	Audited string
	// VersionHeader is added to each answer to /version that has passed authentication.
	VersionHeader http.Header
	// Fail is called if etcd or the API server stops.
	Fail func(error)
}

// ControlPlane is a running API server and its storage.
type ControlPlane struct {
	// Admin reaches the API server with every permission and no rate limit.
	Admin *rest.Config

	dir statedir.Dir
	ca  *pki.CA
}

// Start returns when the API server is ready. Cancelling ctx ends that wait, and does not stop the
// servers.
func Start(ctx context.Context, config Config) (*ControlPlane, error) {
	klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(config.Log))))
	// On a fatal error, Kubernetes would otherwise exit with no message on the terminal and no clean-up.
	klog.OsExit = func(int) {
		config.Fail(errors.New("the control plane hit a fatal error"))
		select {}
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})

	admin, err := config.CA.Client("admin", "system:masters")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{dir: config.Dir, ca: config.CA, Admin: &rest.Config{
		Host:            "https://" + config.Listener.Addr().String(),
		TLSClientConfig: rest.TLSClientConfig{CAData: config.CA.PEM, CertData: admin.Cert, KeyData: admin.Key},
		QPS:             -1,
	}}
	if err := c.start(ctx, config); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, config Config) error {
	etcdURL, err := startEtcd(ctx, config)
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	// An API server that is cancelled while it starts aborts the process.
	if err := startAPIServer(context.WithoutCancel(ctx), config, etcdURL); err != nil {
		return fmt.Errorf("start the API server: %w", err)
	}
	return c.awaitReady(ctx)
}

func (c *ControlPlane) awaitReady(ctx context.Context) error {
	client, err := kubernetes.NewForConfig(c.Admin)
	if err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Minute, true,
		func(ctx context.Context) (bool, error) {
			last = client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
			return last == nil, nil
		})
	if err != nil {
		return fmt.Errorf("the API server is not ready: %w", cmp.Or(last, err))
	}
	return nil
}

// Close removes etcd's socket directory, which should not outlast the process.
func (c *ControlPlane) Close() { removeSocketDir(c.dir) }
