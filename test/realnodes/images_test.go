//go:build linux

package realnodes

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/test/testenv"
)

// registry starts the name of every image. Nothing serves it, because every host has every image on its disk.
const registry = "images.test"

// bakeMachineImage returns the disk from which every host is copied. It has all the container images, and the muster
// command from Muster's own.
func bakeMachineImage(t *testing.T) disk {
	t.Helper()
	builder, err := newHost(blankDisk(t), "builder", builderIP)
	must(t, err)
	must(t, builder.powerOn())

	version := chartVersion(t)
	build := exec.CommandContext(t.Context(), "go", "run", "./hack/image", "-platforms", "linux/"+runtime.GOARCH,
		"-o", builder.disk.path("tmp/muster.tar"), version)
	var log bytes.Buffer
	build.Dir, build.Stdout, build.Stderr = testenv.Root(t), &log, &log
	must(t, build.Start())
	must(t, tarball.MultiWriteToFile(builder.disk.path("tmp/others.tar"), otherImages(t, builder)))
	builder.mustRun(t, "ctr -n k8s.io images import /tmp/others.tar")
	if err := build.Wait(); err != nil {
		t.Fatalf("%s: %v\n%s", build, err, &log)
	}
	builder.mustRun(t, fmt.Sprintf(`
		ctr -n k8s.io images import /tmp/muster.tar
		ctr -n k8s.io images tag "$(ctr -n k8s.io images list -q name~=muster)" %[2]s/muster:%[1]s
		mkdir -p /opt/bin
		find /var/lib/containerd -type f -name muster -exec ln {} /opt/bin ';'
		rm /tmp/*.tar`, version, registry))
	must(t, builder.powerOff())
	return builder.disk
}

// fetchImageModules downloads what the image's build needs, because the island cannot.
func fetchImageModules(t *testing.T) {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "./hack/image", "./cmd/muster")
	list.Dir, list.Stderr = testenv.Root(t), t.Output()
	must(t, list.Run())
}

// chartVersion returns the tag of the image that the chart installs.
func chartVersion(t *testing.T) string {
	t.Helper()
	var chart struct{ AppVersion string }
	must(t, yaml.Unmarshal([]byte(readFile(t, "../../deploy/chart/Chart.yaml")), &chart))
	return chart.AppVersion
}

// otherImages makes the images of kubeadm, containerd and the stories from the hosts' programs.
func otherImages(t *testing.T, builder *host) map[name.Tag]v1.Image {
	t.Helper()
	base := layerOf(t, "bin", "lib", "lib64", "usr/lib64", "usr/lib/*-linux-gnu", "usr/bin/busybox")
	images := map[name.Tag]v1.Image{}
	add := func(reference string, entrypoint []string, layers ...v1.Layer) {
		tag, err := name.NewTag(reference)
		must(t, err)
		image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
			Config: v1.Config{Env: hostEnv, Entrypoint: entrypoint},
		})
		must(t, err)
		images[tag], err = mutate.AppendLayers(image, append([]v1.Layer{base}, layers...)...)
		must(t, err)
	}
	add(registry+"/busybox:1", nil)
	add(registry+"/pause:1", []string{"busybox", "sleep", "inf"})
	add(registry+"/etcd:"+etcdVersion(t, builder), nil, layerOf(t, "usr/bin/etcd"))
	version := kubernetesVersion(t, builder)
	for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		add(registry+"/"+program+":"+version, nil, layerOf(t, "usr/local/bin/"+program))
	}
	add(registry+"/kube-proxy:"+version, nil, layerOf(t, "usr/local/bin/kube-proxy", "usr/sbin/*tables*"))
	return images
}

// layerOf returns a layer of the hosts' programs that match patterns. It is not compressed, which saves time twice.
func layerOf(t *testing.T, patterns ...string) v1.Layer {
	t.Helper()
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join(*programs, pattern))
		if len(matches) == 0 {
			t.Fatalf("%s has no %s", *programs, pattern)
		}
		for _, match := range matches {
			must(t, filepath.Walk(match, func(path string, info fs.FileInfo, err error) error {
				if err != nil {
					return err
				}
				return addFile(archive, path, info)
			}))
		}
	}
	must(t, archive.Close())
	return static.NewLayer(content.Bytes(), types.DockerUncompressedLayer)
}

func addFile(archive *tar.Writer, path string, info fs.FileInfo) error {
	target, _ := os.Readlink(path) // it is empty unless the file is a link
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = strings.TrimPrefix(path, filepath.Clean(*programs)+"/")
	if err := archive.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	_, err = archive.Write(content)
	return err
}
