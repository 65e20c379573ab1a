package sandbox

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/statedir"
)

const cloudsFile = "clouds.json"

func (s *sandbox) startClouds(ctx context.Context) error {
	model, err := s.loadClouds()
	if err != nil {
		return err
	}
	s.clouds = control.Server{Model: model, Fronts: fronts(model)}
	s.env = map[string]string{}
	for _, front := range s.clouds.Fronts {
		address, err := s.serve(string(front.Cloud()), front, front.NeedsTLS())
		if err != nil {
			return err
		}
		maps.Copy(s.env, front.Env(address, s.ca.CertFile))
	}
	if s.Cloud.Unlimited {
		// As the owner of an account with raised quotas would.
		for _, cloud := range []string{"AWS", "AZURE", "GCP"} {
			s.env["MUSTER_"+cloud+"_QUOTA_SCALE"] = "1000"
		}
	}
	// The key behind the credentials is stored before any Secret holds them.
	saved := model.Revision()
	if err := s.saveClouds(); err != nil {
		return err
	}
	s.running.Go(func() { s.keepSaving(ctx, saved) })
	return nil
}

// announcement tells each command of Muster that connects that this cluster is a
// sandbox, and where its clouds are.
func (s *sandbox) announcement() http.Header {
	env := url.Values{}
	for name, value := range s.env {
		env.Set(name, value)
	}
	return http.Header{kube.SandboxHeader: {env.Encode()}}
}

func (s *sandbox) loadClouds() (*cloudsim.Model, error) {
	path := s.Dir.Path(cloudsFile)
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return cloudsim.New(s.Cloud, rand.Text()), nil
	} else if err != nil {
		return nil, err
	}
	model, err := cloudsim.Load(s.Cloud, saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

func (s *sandbox) saveClouds() error {
	encoded, err := s.clouds.Model.Save()
	if err == nil {
		err = statedir.WriteFile(s.Dir.Path(cloudsFile), encoded)
	}
	if err != nil {
		return fmt.Errorf("save the clouds: %w", err)
	}
	return nil
}

// keepSaving stores each change promptly, but spends no more than a tenth of its
// time on that, however large the fleet.
func (s *sandbox) keepSaving(ctx context.Context, saved uint64) {
	var cost time.Duration
	for sleep(ctx, max(50*time.Millisecond, 9*cost)) {
		began := time.Now()
		if revision := s.clouds.Model.Revision(); revision != saved {
			if err := s.saveClouds(); err != nil {
				s.fail(err)
			}
			saved = revision
		}
		cost = time.Since(began)
	}
}

// serve returns the URL of a new loopback server.
func (s *sandbox) serve(name string, handler http.Handler, secure bool) (string, error) {
	listener, err := s.state.listen(name)
	if err != nil {
		return "", err
	}
	scheme := "http://"
	if secure {
		pair, err := s.ca.Server()
		if err != nil {
			return "", err
		}
		certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
		if err != nil {
			return "", err
		}
		scheme, listener = "https://", tls.NewListener(listener,
			&tls.Config{Certificates: []tls.Certificate{certificate}})
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { s.fail(fmt.Errorf("the %s server stopped: %w", name, server.Serve(listener))) }()
	return scheme + listener.Addr().String(), nil
}

// sleep returns false as soon as ctx ends.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
