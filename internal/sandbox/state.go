package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/muster/muster/internal/sandbox/statedir"
)

// state is what a restart must know, besides the cluster and the clouds.
type state struct {
	// Ports holds the port that each server had in the last run.
	Ports map[string]int `json:"ports"`
	// Seeded is set once the Secrets and the example have been created. A restart then leaves them as the
	// user has made them.
	Seeded bool `json:"seeded"`
	// UserCRDs is set once --crds has been used, so that a restart without the flag does not replace the
	// user's CRDs with Muster's.
	UserCRDs bool `json:"userCRDs"`

	// mu guards Ports, because each run of Muster asks for a port from its own goroutine.
	mu   *sync.Mutex
	path string
	// lock is kept here because garbage collection would close the file and so unlock the directory.
	lock *fileutil.LockedFile
}

// openState locks the directory until the process exits, however it exits.
func openState(dir statedir.Dir) (*state, error) {
	if err := errors.Join(os.MkdirAll(dir.Logs(), 0o700), os.MkdirAll(dir.Home(), 0o700)); err != nil {
		return nil, fmt.Errorf("create the sandbox's directory: %w", err)
	}
	lock, err := fileutil.TryLockFile(dir.Path("lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("another sandbox is running in %s: stop it, or choose another --dir", dir)
	} else if err != nil {
		return nil, err
	}
	path := dir.Path("sandbox.json")
	s, err := statedir.Load[state](path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if s.Ports == nil {
		s.Ports = map[string]int{}
	}
	s.mu, s.path, s.lock = new(sync.Mutex), path, lock
	return &s, nil
}

func (s *state) save() error { return statedir.Save(s.path, s) }

// listen opens a loopback port for a server. It reuses the server's previous port if that port is free.
func (s *state) listen(server string) (net.Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: s.Ports[server]}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		address.Port = 0
		listener, err = net.ListenTCP("tcp", address)
	}
	if err != nil {
		return nil, fmt.Errorf("open a port for %s: %w", server, err)
	}
	s.Ports[server] = listener.Addr().(*net.TCPAddr).Port
	return listener, s.save()
}
