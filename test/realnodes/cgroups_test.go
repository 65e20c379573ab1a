//go:build linux

package realnodes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	runPrefix  = "muster-realnodes-"
)

// runName names the run of the test process with this ID: its cgroup, its keeper and its island.
func runName(pid int) string { return runPrefix + strconv.Itoa(pid) }

// A hierarchy is one tree of cgroup v1.
type hierarchy struct {
	controllers []string
	// own is the folder of the test's cgroup. The test's limits apply to its hosts, because it stays below this.
	own string
}

// name is both the hierarchy's folder under cgroupRoot and the options that mount it.
func (h hierarchy) name() string { return strings.Join(h.controllers, ",") }

// hierarchies act on a cgroup in every hierarchy at once. A cgroup's path is relative to the test's own.
type hierarchies []hierarchy

func ownHierarchies() (hierarchies, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var all hierarchies
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if name, path := fields[1], fields[2]; name != "" && !strings.HasPrefix(name, "name=") {
			all = append(all, hierarchy{strings.Split(name, ","), filepath.Join(cgroupRoot, name, path)})
		}
	}
	if !slices.ContainsFunc(all, func(h hierarchy) bool { return slices.Contains(h.controllers, "memory") }) {
		return nil, errors.New("the hosts need cgroup v1 or the hybrid layout, and this machine has only cgroup v2")
	}
	return all, nil
}

func (all hierarchies) create(path string) error {
	for _, h := range all {
		dir := filepath.Join(h.own, path)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if !slices.Contains(h.controllers, "cpuset") {
			continue
		}
		// A new cpuset is empty, and takes no process until it has processors and memory.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			inherited, err := os.ReadFile(filepath.Join(dir, "..", file))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir, file), inherited, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// createRun creates a run's cgroup. By default the scheduler would give the whole cluster the share of one process,
// and on a busy machine its kubelets would miss their heartbeats.
func (all hierarchies) createRun(name string) error {
	if err := all.create(name); err != nil {
		return err
	}
	const sharesOfEightProcesses = "8192"
	for _, h := range all {
		if slices.Contains(h.controllers, "cpu") {
			return os.WriteFile(filepath.Join(h.own, name, "cpu.shares"), []byte(sharesOfEightProcesses), 0)
		}
	}
	return nil
}

// join moves this process into a cgroup.
func (all hierarchies) join(path string) error {
	for _, h := range all {
		if err := os.WriteFile(filepath.Join(h.own, path, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

// folders returns the folders of a cgroup and of all below it, parents first.
func (all hierarchies) folders(path string) (dirs []string) {
	for _, h := range all {
		_ = filepath.WalkDir(filepath.Join(h.own, path), func(dir string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, dir)
			}
			return nil
		})
	}
	return dirs
}

// remove removes a cgroup and all below it. Their processes must have ended.
func (all hierarchies) remove(path string) error {
	var failures []error
	for _, dir := range slices.Backward(all.folders(path)) {
		failures = append(failures, os.Remove(dir))
	}
	return errors.Join(failures...)
}

// removeAbandonedRuns removes the empty cgroups of runs whose keeper was killed along with the test.
func (all hierarchies) removeAbandonedRuns() {
	for _, h := range all {
		runs, _ := fs.Glob(os.DirFS(h.own), runPrefix+"*")
		for _, run := range runs {
			_, err := os.Stat(fmt.Sprint("/proc/", strings.TrimPrefix(run, runPrefix)))
			if errors.Is(err, fs.ErrNotExist) {
				_ = all.remove(run) // that run's keeper may be removing them too
			}
		}
	}
}
