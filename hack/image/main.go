// Image builds Muster's OCI image with no container engine and no base image:
//
//	go run ./hack/image [-platforms linux/amd64,linux/arm64] [-o FILE.tar] VERSION
//
// The same source and Go release always give the same bytes. The Dockerfile builds an equivalent image, so change
// the two together.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const usage = "usage: go run ./hack/image [-platforms LIST] [-o FILE.tar] VERSION, such as v1.2.3 or v1.2.3-rc.1"

var (
	supportedPlatforms = []string{"linux/amd64", "linux/arm64"}
	// versionPattern is the one in hack/release.
	versionPattern = regexp.MustCompile(`^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$`)
)

// A request says which image to build.
type request struct {
	version   string
	platforms []v1.Platform
	// output is the archive's path, or empty for the default in dist/.
	output string
	// program is the main package, relative to the module's root.
	program string
}

func main() {
	req, err := parseArgs(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "image: %v\n%s\n", err, usage)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = build(ctx, req, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func parseArgs(args []string, help io.Writer) (request, error) {
	req := request{program: "./cmd/muster"}
	flags := flag.NewFlagSet("image", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	platforms := flags.String("platforms", strings.Join(supportedPlatforms, ","), "the platforms to build for")
	flags.StringVar(&req.output, "o", "", "the archive to write (default dist/muster_1.2.3_image.tar for v1.2.3)")
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			_, _ = fmt.Fprintln(help, usage)
			flags.SetOutput(help)
			flags.PrintDefaults()
		}
		return req, err
	}
	if flags.NArg() != 1 {
		return req, errors.New("give one version, after the flags")
	}
	if req.version = flags.Arg(0); !versionPattern.MatchString(req.version) {
		return req, fmt.Errorf("%q is not a version", req.version)
	}
	// Sorting keeps the order of the list from changing the image's digest.
	for _, name := range slices.Compact(slices.Sorted(strings.SplitSeq(*platforms, ","))) {
		if !slices.Contains(supportedPlatforms, name) {
			return req, fmt.Errorf("the platform %q is not %s", name, strings.Join(supportedPlatforms, " or "))
		}
		system, architecture, _ := strings.Cut(name, "/")
		req.platforms = append(req.platforms, v1.Platform{OS: system, Architecture: architecture})
	}
	return req, nil
}

// build writes the archive that req asks for. A failed build leaves an earlier archive as it was.
func build(ctx context.Context, req request, log io.Writer) error {
	mod, err := findModule(ctx, log)
	if err != nil {
		return err
	}
	if req.output == "" {
		req.output = filepath.Join(mod.Dir, "dist", "muster_"+strings.TrimPrefix(req.version, "v")+"_image.tar")
	}
	if info, err := os.Stat(req.output); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", req.output)
	}
	// The work is done beside the output, so that a bad path fails before the long compilation, and the finished
	// archive can be renamed into place.
	if err := os.MkdirAll(filepath.Dir(req.output), 0o755); err != nil {
		return err
	}
	stage, err := os.MkdirTemp(filepath.Dir(req.output), ".image-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()

	var images []v1.Image
	for _, platform := range req.platforms {
		_, _ = fmt.Fprintf(log, "building muster:%s for %s\n", req.version, platform)
		program, err := mod.compile(ctx, req, platform, stage, log)
		if err != nil {
			return err
		}
		image, err := newImage(mod, req.version, platform, program)
		if err != nil {
			return err
		}
		images = append(images, image)
	}
	archive := filepath.Join(stage, "image.tar")
	digest, err := writeArchive(archive, filepath.Join(stage, "layout"), req.version, images)
	if err != nil {
		return err
	}
	if err := os.Rename(archive, req.output); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(log, "wrote muster:%s@%s to %s\n", req.version, digest, req.output)
	return nil
}
