package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/sandbox/manifest"
)

const pprofVariable = "PPROF_ADDRESS"

// prepareEnvironment inherits nothing, so no real credential or profile is in reach.
func (s *stage) prepareEnvironment(ctx context.Context) error {
	proxy, err := s.refuseTheNetwork()
	if err != nil {
		return err
	}
	s.env = map[string]string{
		"HOME": s.dir.Home(), "TMPDIR": s.dir.Home(), "KUBECONFIG": s.dir.MusterKubeconfig(),
		"MUSTER": s.muster, "NAMESPACE": manifest.Namespace, pprofVariable: "0",
		"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": loopback,
	}
	if s.profiles != "" {
		free, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
		if err != nil {
			return err
		}
		s.env[pprofVariable] = free.Addr().String()
		_ = free.Close()
	}
	script, err := os.ReadFile(s.dir.Env())
	maps.Copy(s.env, parseExports(string(script)))
	return err
}

// parseExports reads the sandbox's env file.
func parseExports(script string) map[string]string {
	env := map[string]string{}
	unquote := strings.NewReplacer(`'\''`, "'", "'", "")
	for line := range strings.Lines(script) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		env[name] = unquote.Replace(value)
	}
	return env
}

const loopback = "127.0.0.1"

// refuseTheNetwork returns the URL of a proxy that passes nothing on. A controller
// that ignores the simulators' endpoints meets it, and not a real cloud.
func (s *stage) refuseTheNetwork() (string, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	s.proxy = &http.Server{ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.fail(fmt.Errorf("the controller tried to reach %s, which is outside the sandbox", r.Host))
			w.WriteHeader(http.StatusForbidden)
		})}
	go func() { _ = s.proxy.Serve(listener) }() // It ends with Close.
	return "http://" + listener.Addr().String(), nil
}

// liftQuotas also tells the next controller that starts, as the account's owner would.
func (s *stage) liftQuotas(ctx context.Context, lifted bool) error {
	for _, scale := range []string{"MUSTER_AWS_QUOTA_SCALE", "MUSTER_AZURE_QUOTA_SCALE", "MUSTER_GCP_QUOTA_SCALE"} {
		if delete(s.env, scale); lifted {
			s.env[scale] = "1000"
		}
	}
	return s.console.LiftQuotas(ctx, lifted)
}

func (s *stage) startController() error {
	var env []string
	for name, value := range s.env {
		env = append(env, name+"="+value)
	}
	for n, command := range s.controller.commands {
		words, err := expand(command, s.env)
		if err != nil {
			return err
		}
		p, err := spawn(words, env, s.dir.Log(fmt.Sprintf("controller-%d", n+1)), s.fail)
		if err != nil {
			return err
		}
		s.processes = append(s.processes, p)
	}
	return nil
}

func (s *stage) stopController(signal syscall.Signal) {
	for _, p := range s.processes {
		p.stop(signal)
	}
	s.processes = nil
}
