package controlplane

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/muster/muster/internal/sandbox/statedir"
)

// usableForSocket matches a directory that needs no escaping in a URL, and leaves
// room for a file name in the 104 bytes that macOS allows a socket's path.
var usableForSocket = regexp.MustCompile(`^[\w./-]{1,90}$`)

const socketName = "etcd.sock"

// makeSocketDir returns an empty directory that only this user can enter. That permission is etcd's only
// access control.
func makeSocketDir(dir statedir.Dir) (string, error) {
	removeSocketDir(dir)
	path := socketDirIn(dir)
	if usableForSocket.MatchString(path) {
		return path, os.Mkdir(path, 0o700)
	}
	short, err := os.MkdirTemp("/tmp", "muster-etcd-")
	if err != nil {
		return "", err
	}
	// The link lets the next start tidy up after a crash.
	return short, os.Symlink(short, path)
}

func socketDirIn(dir statedir.Dir) string { return dir.Path("etcd-socket") }

func removeSocketDir(dir statedir.Dir) {
	path := socketDirIn(dir)
	_ = os.Remove(filepath.Join(path, socketName))
	if short, err := os.Readlink(path); err == nil {
		_ = os.Remove(short)
	}
	_ = os.Remove(path)
}

// startEtcd returns the URL of a ready etcd that opens no network port.
func startEtcd(ctx context.Context, config Config) (string, error) {
	socketDir, err := makeSocketDir(config.Dir)
	if err != nil {
		return "", err
	}
	socket := url.URL{Scheme: "unix", Path: filepath.Join(socketDir, socketName)}
	// etcd must advertise addresses, although nobody dials them.
	nowhere := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}

	log, err := config.Dir.OpenLog("etcd")
	if err != nil {
		return "", err
	}
	c := embed.NewConfig()
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewCore(
		zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), log, zap.WarnLevel)))
	c.Dir = config.Dir.Path("etcd")
	c.ListenClientUrls, c.ListenPeerUrls = []url.URL{socket}, nil
	c.AdvertiseClientUrls, c.AdvertisePeerUrls = nowhere, nowhere
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	c.EnableGRPCGateway = false
	// Writes survive the death of the process, though not of the host.
	c.UnsafeNoFsync = true

	etcd, err := embed.StartEtcd(c)
	if err != nil {
		return "", err
	}
	go func() { config.Fail(fmt.Errorf("etcd stopped: %w", <-etcd.Err())) }()
	select {
	case <-etcd.Server.ReadyNotify():
		return socket.String(), nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
