package harness

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Proxy stands between a controller and the API server, and returns the flag that
// sends the controller through it. wrap is given the handler that forwards a request.
func (tn *Tenant) Proxy(wrap func(forward *httputil.ReverseProxy) http.HandlerFunc) string {
	tn.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", tn.Dir.MusterKubeconfig())
	must(tn.t, err)
	target, err := url.Parse(config.Host)
	must(tn.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval = -1
	forward.ErrorHandler = func(rw http.ResponseWriter, _ *http.Request, _ error) {
		rw.WriteHeader(http.StatusBadGateway)
	}
	forward.Transport, err = rest.TransportFor(config)
	must(tn.t, err)

	server := httptest.NewServer(wrap(forward))
	tn.t.Cleanup(func() {
		// Close would wait for the controller's watches.
		_ = server.Config.Close()
	})

	path := filepath.Join(tn.t.TempDir(), "kubeconfig")
	must(tn.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, path))
	return "--kubeconfig=" + path
}
