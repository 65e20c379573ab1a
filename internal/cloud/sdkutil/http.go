package sdkutil

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"os"

	"github.com/muster/muster/internal/cloud"
)

// HTTPClient returns a client that trusts the system's certificates, the platform's, and those in the
// file that the environment variable caFileVariable names. The client uses the cluster's proxy. It
// follows no redirect, so credentials go only where they were sent.
func HTTPClient(platform cloud.Platform, getenv cloud.Getenv, caFileVariable string) (*http.Client, error) {
	var fromFile []byte
	if file := getenv(caFileVariable); file != "" {
		var err error
		if fromFile, err = os.ReadFile(file); err != nil {
			return nil, cloud.Errorf(cloud.Unauthorised, "%s: %v", caFileVariable, err)
		}
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, bundle := range [][]byte{platform.CABundle, []byte(platform.Egress.TrustedCAs), fromFile} {
		if len(bundle) > 0 && !roots.AppendCertsFromPEM(bundle) {
			return nil, cloud.Errorf(cloud.Unauthorised, "the CA bundle holds no PEM certificate")
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	transport.MaxIdleConnsPerHost = 32
	useProxy(transport, platform.Egress, getenv)
	if getenv(LoopbackOnlyVariable) == "true" {
		confine(transport)
	}
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// TransportError classifies a call that got no answer. Only a failure to connect proves that nothing
// was sent. The message leaves out the local port, which differs every time.
func TransportError(call string, err error) *cloud.Error {
	if op, ok := errors.AsType[*net.OpError](err); ok && failedToConnect(op) {
		cause := op.Err.Error()
		if dns, ok := errors.AsType[*net.DNSError](err); ok {
			cause = "cannot resolve " + dns.Name
		}
		if op.Op == "proxyconnect" {
			return cloud.Errorf(cloud.Blocked, "%s: cannot reach the endpoint through the proxy: %s", call, cause)
		}
		return cloud.Errorf(cloud.Blocked, "%s: cannot reach the endpoint: %s", call, cause)
	}
	if cert, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cloud.Errorf(cloud.Blocked, "%s: %v", call, cert)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return cloud.Errorf(cloud.Unknown, "%s: no answer in time", call)
	}
	return cloud.Errorf(cloud.Unknown, "%s: no readable answer", call)
}

func failedToConnect(op *net.OpError) bool { return op.Op == "dial" || op.Op == "proxyconnect" }
