package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/internal/sandbox/manifest"
)

// ChildCommand is the first argument with which the sandbox starts its own executable as Muster. On seeing
// that argument, main must call ExitWithParent and then run the muster command on the other arguments.
const ChildCommand = "muster"

// ExitWithParent ends a child process as soon as the sandbox has exited. The sandbox holds the other end
// of the child's standard input, and every operating system closes that pipe however the sandbox dies.
func ExitWithParent() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
}

// startMuster keeps Muster running until ctx ends.
func (s *sandbox) startMuster(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	logFile, err := s.Dir.OpenLog("muster")
	if err != nil {
		return err
	}
	s.running.Go(func() {
		defer func() { _ = logFile.Close() }()
		const shortest, longest = time.Second, 30 * time.Second
		for pause := shortest; ; pause = min(2*pause, longest) {
			began := time.Now()
			outcome := s.runMuster(ctx, self, logFile)
			if time.Since(began) > longest {
				pause = shortest
			}
			// Ctrl-C reaches both processes, and Muster may be the first to act on it.
			if !sleep(ctx, pause) {
				return
			}
			s.say("Muster exited (%s) and is starting again. Its log is %s", outcome, logFile.Name())
		}
	})
	return nil
}

// replicaName distinguishes the sandbox's Muster from a user's own in the leader election Leases.
const replicaName = "muster-sandbox"

// prepareMuster readies the cluster for one run of Muster, and returns that run's further flags.
func (s *sandbox) prepareMuster(ctx context.Context) ([]string, error) {
	client, err := s.plane.Client()
	if err != nil {
		return nil, err
	}
	// The previous Muster process has exited, so the next need not wait for the old Lease to expire.
	if err := election.ResignFor(ctx, client.CoordinationV1(), manifest.Namespace, replicaName); err != nil {
		return nil, err
	}
	switch gone, err := s.serviceAccountGone(ctx); {
	case err != nil:
		return nil, err
	case !gone:
		return s.configureWebhooks(ctx)
	}
	s.say("Namespace %s was deleted, and Muster's ServiceAccount with it. "+
		"Muster goes on as the administrator, without webhooks.", manifest.Namespace)
	return nil, errors.Join(s.removeWebhooks(ctx), s.writeMusterKubeconfig(ctx))
}

// serviceAccountGone reports whether Muster's ServiceAccount has gone, or is going with its namespace.
func (s *sandbox) serviceAccountGone(ctx context.Context) (bool, error) {
	client, err := s.plane.Client()
	if err != nil {
		return false, err
	}
	namespace, err := client.CoreV1().Namespaces().Get(ctx, manifest.Namespace, metav1.GetOptions{})
	if err == nil {
		_, err = client.CoreV1().ServiceAccounts(manifest.Namespace).Get(ctx, manifest.ServiceAccount,
			metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return err == nil && namespace.DeletionTimestamp != nil, err
}

// runMuster runs Muster once, and says how that ended.
func (s *sandbox) runMuster(ctx context.Context, self string, logFile *os.File) string {
	flags, err := s.prepareMuster(ctx)
	if err != nil {
		return err.Error()
	}
	cmd := exec.CommandContext(ctx, self, ChildCommand, "run",
		"--namespace", manifest.Namespace,
		"--kubeconfig", s.Dir.MusterKubeconfig(),
		"--metrics-bind-address", "0",
		"--health-addr", "0",
		"--leader-elect-replica-name", replicaName,
	)
	cmd.Args = append(cmd.Args, flags...)
	// The child inherits no environment, so no real credential, profile or proxy is in reach. HOME is set
	// because the SDKs would otherwise ask the system for the user's real home directory.
	cmd.Env = []string{"HOME=" + s.Dir.Home()}
	for name, value := range s.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stdout, cmd.Stderr = logFile, logFile
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 3 * time.Second
	// cmd keeps the pipe open until the child has exited.
	_, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Run()
	}
	if err != nil {
		return err.Error()
	}
	return cmd.ProcessState.String()
}
