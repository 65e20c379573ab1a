package main

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// epoch stands in for every timestamp, so that the time of a build does not change its bytes.
var epoch = time.Unix(0, 0).UTC()

// writeArchive writes to path an OCI layout that holds one index of the images, and returns that index's digest.
// The layout is first made in dir.
func writeArchive(path, dir, version string, images []v1.Image) (v1.Hash, error) {
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		config, err := image.ConfigFile()
		if err != nil {
			return v1.Hash{}, err
		}
		index = mutate.AppendManifests(index,
			mutate.IndexAddendum{Add: plainImage{image}, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	written, err := layout.Write(dir, empty.Index)
	if err != nil {
		return v1.Hash{}, err
	}
	// containerd imports the image under the long form of the chart's default image, which the kubelet asks for.
	name, err := reference.ParseNormalizedNamed("muster:" + version)
	if err != nil {
		return v1.Hash{}, err
	}
	if err := written.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name":          name.String(),
		"org.opencontainers.image.ref.name": version,
	})); err != nil {
		return v1.Hash{}, err
	}
	entries, err := readEntries(dir)
	if err != nil {
		return v1.Hash{}, err
	}
	file, err := os.Create(path)
	if err != nil {
		return v1.Hash{}, err
	}
	if err := errors.Join(writeTar(file, entries), file.Close()); err != nil {
		return v1.Hash{}, err
	}
	return index.Digest()
}

// A plainImage is listed in an index without an artifactType. Older releases of skopeo drop that field in a push,
// and the registry would then know the image by another digest.
type plainImage struct{ v1.Image }

func (plainImage) ArtifactType() (string, error) { return "", nil }

// An entry is a file in a tar archive, or a folder if its name ends in a slash. It belongs to root.
type entry struct {
	name    string
	mode    int64
	content []byte
}

// readEntries returns all that is in dir, in the order of the names.
func readEntries(dir string) (entries []entry, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case found.IsDir():
			entries = append(entries, entry{name: name + "/", mode: 0o755})
			return nil
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		entries = append(entries, entry{name: name, mode: 0o644, content: content})
		return err
	})
	return entries, err
}

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.content)), ModTime: epoch}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
