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

// A hierarchy is one of the trees of cgroup v1, or the one tree of cgroup v2.
type hierarchy struct {
	// controllers is empty for cgroup v2.
	controllers []string
	// parent is the folder of the cgroup in which the test makes its own.
	parent string
}

func (h hierarchy) isV2() bool { return len(h.controllers) == 0 }

// name is both the hierarchy's folder under cgroupRoot and the options that mount it.
func (h hierarchy) name() string { return strings.Join(h.controllers, ",") }

func (h hierarchy) mount() mount {
	if h.isV2() {
		return mount{kind: "cgroup2", at: cgroupRoot}
	}
	return mount{kind: "cgroup", at: filepath.Join(cgroupRoot, h.name()), options: h.name()}
}

// hierarchies act on a cgroup in every hierarchy at once. A cgroup's path is relative to each one's parent.
type hierarchies []hierarchy

// findHierarchies returns the hierarchies that have controllers. With cgroup v1, runs go below this process's cgroups,
// and so keep to its limits.
func findHierarchies() (hierarchies, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var v1 hierarchies
	var v2Path string
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch name, path := fields[1], fields[2]; {
		case name == "":
			v2Path = path
		case !strings.HasPrefix(name, "name="):
			v1 = append(v1, hierarchy{strings.Split(name, ","), filepath.Join(cgroupRoot, name, path)})
		}
	}
	if slices.ContainsFunc(v1, func(h hierarchy) bool { return slices.Contains(h.controllers, "memory") }) {
		return v1, nil
	}
	return findV2Parent(v2Path)
}

// findV2Parent looks from a cgroup upwards for one that hands its children the controllers that a kubelet needs. In
// cgroup v2, only the root can do that while it has processes.
func findV2Parent(path string) (hierarchies, error) {
	needed := []string{"cpu", "memory", "pids"}
	for dir := filepath.Join(cgroupRoot, path); strings.HasPrefix(dir, cgroupRoot); dir = filepath.Dir(dir) {
		text, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		handed := strings.Fields(string(text))
		if !slices.ContainsFunc(needed, func(name string) bool { return !slices.Contains(handed, name) }) {
			return hierarchies{{parent: dir}}, nil
		}
	}
	return nil, fmt.Errorf("the hosts need the controllers %q in %s/cgroup.subtree_control", needed, cgroupRoot)
}

func (all hierarchies) create(path string) error {
	for _, h := range all {
		dir := filepath.Join(h.parent, path)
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

// createRun creates a run's cgroup, with the processor share of eight processes. With the share of one, which is the
// default, the kubelets would miss their heartbeats on a busy machine.
func (all hierarchies) createRun(name string) error {
	failures := []error{all.create(name)}
	for _, h := range all {
		set := func(file, value string) {
			failures = append(failures, os.WriteFile(filepath.Join(h.parent, name, file), []byte(value), 0))
		}
		switch {
		case h.isV2():
			set("cpu.weight", "800")
			available, _ := os.ReadFile(filepath.Join(h.parent, name, "cgroup.controllers"))
			for controller := range strings.FieldsSeq(string(available)) {
				set("cgroup.subtree_control", "+"+controller)
			}
		case slices.Contains(h.controllers, "cpu"):
			set("cpu.shares", "8192")
		}
	}
	return errors.Join(failures...)
}

// join moves this process into a cgroup.
func (all hierarchies) join(path string) error {
	for _, h := range all {
		if err := os.WriteFile(filepath.Join(h.parent, path, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

// folders returns the folders of a cgroup and of all below it, parents first.
func (all hierarchies) folders(path string) (dirs []string) {
	for _, h := range all {
		_ = filepath.WalkDir(filepath.Join(h.parent, path), func(dir string, entry fs.DirEntry, err error) error {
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
		runs, _ := fs.Glob(os.DirFS(h.parent), runPrefix+"*")
		for _, run := range runs {
			_, err := os.Stat(fmt.Sprint("/proc/", strings.TrimPrefix(run, runPrefix)))
			if errors.Is(err, fs.ErrNotExist) {
				_ = all.remove(run) // that run's keeper may be removing them too
			}
		}
	}
}
