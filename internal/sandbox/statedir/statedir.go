// Package statedir lays out the directory that holds a sandbox.
package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Dir is the path of a sandbox's directory.
type Dir string

// Default is the directory that is used when --dir is not given.
const Default Dir = ".muster-sandbox"

// Path returns the path of something in the directory.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Kubeconfig is the administrator's kubeconfig.
func (d Dir) Kubeconfig() string { return d.Path("kubeconfig") }

// MusterKubeconfig is the kubeconfig of Muster's ServiceAccount.
func (d Dir) MusterKubeconfig() string { return d.Path("muster.kubeconfig") }

// Env is the shell script that points Muster at the simulated clouds.
func (d Dir) Env() string { return d.Path("env") }

// Home is the home directory that Muster is given, so that the SDKs do not find real credentials in the
// user's.
func (d Dir) Home() string { return d.Path("home") }

// Logs is the directory of log files.
func (d Dir) Logs() string { return d.Path("logs") }

// Log is the log file of one component.
func (d Dir) Log(component string) string { return filepath.Join(d.Logs(), component+".log") }

// AuditLog holds the requests of Muster's ServiceAccount, when the sandbox logs them.
func (d Dir) AuditLog() string { return d.Log("audit") }

// OpenLog opens the log file of one component for appending.
func (d Dir) OpenLog(component string) (*os.File, error) {
	return os.OpenFile(d.Log(component), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// WriteFile replaces a file with one that only its owner can read. A reader, or
// a restart after a crash, sees the old content or the new and nothing between.
func WriteFile(path string, data []byte) error {
	next := path + ".next"
	f, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(next, path)
}

const formatVersion = 1

type versioned[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Save writes a state file, marked with its format.
func Save[T any](path string, data T) error {
	encoded, err := json.MarshalIndent(versioned[T]{Version: formatVersion, Data: data}, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(path, append(encoded, '\n'))
}

// Load reads what Save wrote.
func Load[T any](path string) (T, error) {
	var file versioned[T]
	encoded, err := os.ReadFile(path)
	if err != nil {
		return file.Data, err
	}
	err = json.Unmarshal(encoded, &file)
	// A file of another format may fail to decode, and its version is then the more useful error.
	versionKnown := err == nil || file.Version != 0
	if versionKnown && file.Version != formatVersion {
		return file.Data, fmt.Errorf("%s has format %d, and this release reads format %d", path, file.Version,
			formatVersion)
	}
	if err != nil {
		return file.Data, fmt.Errorf("read %s: %w", path, err)
	}
	return file.Data, nil
}
