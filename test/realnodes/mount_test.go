//go:build linux

package realnodes

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// A mount is a new file system of some kind, or a bind of a path. With neither, it changes a mount that is there.
type mount struct {
	kind, options string
	bind          string
	at            string
	readOnly      bool
}

// mountAll mounts in order, below root. It creates the mount points that are missing.
func mountAll(root string, mounts []mount) error {
	for _, m := range mounts {
		if err := m.apply(filepath.Join(root, m.at)); err != nil {
			return fmt.Errorf("mount %s: %w", m.at, err)
		}
	}
	return nil
}

func (m mount) apply(target string) error {
	err := m.createMountPoint(target)
	switch {
	case err != nil:
	case m.kind != "":
		err = syscall.Mount(m.kind, target, m.kind, 0, m.options)
	case m.bind != "":
		err = syscall.Mount(m.bind, target, "", syscall.MS_BIND, "")
	}
	if err != nil || !m.readOnly {
		return err
	}
	// With MS_BIND, this changes the one mount and not the file system, which others may have mounted.
	return syscall.Mount("", target, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, "")
}

func (m mount) createMountPoint(target string) error {
	if _, err := os.Stat(target); err == nil {
		return nil
	}
	if source, err := os.Stat(m.bind); err == nil && !source.IsDir() {
		return os.WriteFile(target, nil, 0o644)
	}
	return os.MkdirAll(target, 0o755)
}
