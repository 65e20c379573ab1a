package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/muster/muster/test/testenv"
)

const (
	testVersion = "v1.2.3-rc.1"
	// standIn prints its version, and compiles far sooner than Muster.
	standIn = "./internal/tools/version/testdata/hello"
)

func TestTheArchiveHoldsARunnableImageForEachPlatform(t *testing.T) {
	dir := t.TempDir()
	unpack(t, bytes.NewReader(buildStandIn(t)), dir)
	top := must(layout.ImageIndexFromPath(dir))
	named := must(top.IndexManifest()).Manifests
	if len(named) != 1 ||
		!strings.HasSuffix(named[0].Annotations["io.containerd.image.name"], "/library/muster:"+testVersion) {
		t.Fatalf("the layout lists %+v, want one index named as a kubelet names muster:%s", named, testVersion)
	}
	index := must(top.ImageIndex(named[0].Digest))
	if err := validate.Index(index); err != nil {
		t.Fatal(err)
	}

	machines := map[string]elf.Machine{}
	for _, listed := range must(index.IndexManifest()).Manifests {
		image, root := must(index.Image(listed.Digest)), t.TempDir()
		if listed.ArtifactType != "" {
			t.Errorf("%s is listed with an artifactType, which a push can drop", listed.Platform)
		}
		checkAgainstDockerfile(t, must(image.ConfigFile()).Config)
		files := unpack(t, mutate.Extract(image), root)
		if want := []string{"LICENSE", "etc/ssl/certs/ca-certificates.crt", "muster"}; !slices.Equal(files, want) {
			t.Errorf("%s holds %q, want %q", listed.Platform, files, want)
		}
		path := filepath.Join(root, "muster")
		program := must(elf.NewFile(bytes.NewReader(must(os.ReadFile(path)))))
		machines[listed.Platform.String()] = program.Machine
		if program.Section(".interp") != nil {
			t.Errorf("the program for %s needs a dynamic linker", listed.Platform)
		}
		if listed.Platform.String() == runtime.GOOS+"/"+runtime.GOARCH {
			if got := string(must(exec.Command(path).Output())); got != testVersion {
				t.Errorf("the program says that it is %q", got)
			}
		}
	}
	want := map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64}
	if !maps.Equal(machines, want) {
		t.Errorf("the programs are for %v, want %v", machines, want)
	}
}

func checkAgainstDockerfile(t *testing.T, config v1.Config) {
	t.Helper()
	dockerfile := string(must(os.ReadFile(filepath.Join(testenv.Root(t), "Dockerfile"))))
	dockerfile = strings.ReplaceAll(dockerfile, "$VERSION", testVersion)
	lines := []string{"USER " + config.User + "\n", `ENTRYPOINT ["` + strings.Join(config.Entrypoint, `", "`) + `"]`}
	for key, value := range config.Labels {
		lines = append(lines, key+`="`+value+`"`)
	}
	for _, line := range lines {
		if !strings.Contains(dockerfile, line) {
			t.Errorf("the Dockerfile lacks %s", line)
		}
	}
	if got := strings.Count(dockerfile, "org.opencontainers.image."); got != len(config.Labels) {
		t.Errorf("the Dockerfile has %d labels, and the image %d", got, len(config.Labels))
	}
}

func TestTheBuildersSettingsDoNotChangeTheBytes(t *testing.T) {
	first := buildStandIn(t)
	t.Setenv("GOAMD64", "v3")
	t.Setenv("CGO_ENABLED", "1")
	if !bytes.Equal(first, buildStandIn(t, "-platforms", "linux/arm64,linux/amd64,linux/arm64")) {
		t.Error("two builds differ")
	}
}

func TestTheCloudsRootsAreTrusted(t *testing.T) {
	var names []string
	for block, rest := pem.Decode(rootCertificates()); block != nil; block, rest = pem.Decode(rest) {
		names = append(names, must(x509.ParseCertificate(block.Bytes)).Subject.CommonName)
	}
	for _, root := range []string{
		"Amazon Root CA 1", "DigiCert Global Root G2", "Microsoft RSA Root Certificate Authority 2017", "GTS Root R1",
	} {
		if !slices.Contains(names, root) {
			t.Errorf("the bundle lacks %s", root)
		}
	}
}

func TestAFailedBuildKeepsTheEarlierArchive(t *testing.T) {
	dir := t.TempDir()
	req := must(parseArgs([]string{"-o", filepath.Join(dir, "image.tar"), testVersion}, t.Output()))
	req.program = "./cmd/absent"
	if err := os.WriteFile(req.output, []byte("earlier"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := build(t.Context(), req, t.Output()); err == nil || !strings.Contains(err.Error(), "compiling for") {
		t.Errorf("got %v, want a failure to compile", err)
	}
	if left := must(os.ReadDir(dir)); len(left) != 1 || string(must(os.ReadFile(req.output))) != "earlier" {
		t.Errorf("the build changed the archive, or left files behind: %v", left)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"":                               "give one version",
		"v1.2.3 -o image.tar":            "after the flags",
		"latest":                         `"latest" is not a version`,
		"-platforms darwin/arm64 v1.2.3": `"darwin/arm64" is not linux/amd64 or linux/arm64`,
		"-platforms= v1.2.3":             `"" is not linux/amd64`,
		"-push v1.2.3":                   "-push",
	} {
		if _, err := parseArgs(strings.Fields(args), t.Output()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

// buildStandIn returns the archive of an image that holds the stand-in.
func buildStandIn(t *testing.T, flags ...string) []byte {
	t.Helper()
	output := filepath.Join(t.TempDir(), "new", "image.tar")
	req := must(parseArgs(append(flags, "-o", output, testVersion), t.Output()))
	req.program = standIn
	if err := build(t.Context(), req, t.Output()); err != nil {
		t.Fatal(err)
	}
	return must(os.ReadFile(output))
}

// unpack extracts a tar archive into dir, and returns the names of its files.
func unpack(t *testing.T, r io.Reader, dir string) (files []string) {
	t.Helper()
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		if err != nil {
			t.Fatal(err)
		}
		path, mode := filepath.Join(dir, header.Name), header.FileInfo().Mode()
		if mode.Perm() != 0o644 && mode.Perm() != 0o755 {
			t.Errorf("%s has the mode %s, but every user must be able to read it", header.Name, mode)
		}
		if mode.IsDir() {
			err = os.Mkdir(path, mode.Perm())
		} else {
			err = os.WriteFile(path, must(io.ReadAll(archive)), mode)
			files = append(files, header.Name)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
