package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/internal/sandbox/statedir"
)

// writeAccess starts the control API, and writes the files that give users access. It is the last step of
// a start, so that a script may take a new sandbox's kubeconfig as the sign that the sandbox is ready.
func (s *sandbox) writeAccess() (err error) {
	address := control.Address{Token: rand.Text()}
	if address.URL, err = s.serve("control", s.clouds.Handler(address.Token), false); err != nil {
		return err
	}
	var env strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		fmt.Fprintf(&env, "export %s=%s\n", name, shellQuote(s.env[name]))
	}
	return errors.Join(
		statedir.WriteFile(s.Dir.Env(), []byte(env.String())),
		control.Publish(s.Dir, address),
		s.writeAdminKubeconfig(s.Dir.Kubeconfig()),
	)
}

// writeMusterKubeconfig writes the kubeconfig of Muster's ServiceAccount. Once Muster's namespace has been
// deleted, it writes the administrator's instead, so that Muster can still terminate that namespace's
// instances.
func (s *sandbox) writeMusterKubeconfig(ctx context.Context) error {
	gone, err := s.serviceAccountGone(ctx)
	if err != nil {
		return err
	}
	if gone {
		return s.writeAdminKubeconfig(s.Dir.MusterKubeconfig())
	}
	client, err := s.plane.Client()
	if err != nil {
		return err
	}
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year))},
	}
	granted, err := client.CoreV1().
		ServiceAccounts(manifest.Namespace).
		CreateToken(ctx, manifest.ServiceAccount, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("get a token for Muster: %w", err)
	}
	auth := &clientcmdapi.AuthInfo{Token: granted.Status.Token}
	return s.writeKubeconfig(s.Dir.MusterKubeconfig(), manifest.ServiceAccount, auth)
}

func (s *sandbox) writeAdminKubeconfig(path string) error {
	admin := s.plane.Admin
	auth := &clientcmdapi.AuthInfo{ClientCertificateData: admin.CertData, ClientKeyData: admin.KeyData}
	return s.writeKubeconfig(path, "admin", auth)
}

func (s *sandbox) writeKubeconfig(path, user string, auth *clientcmdapi.AuthInfo) error {
	const name = "muster-sandbox"
	encoded, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: s.plane.Admin.Host, CertificateAuthorityData: s.ca.PEM},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{user: auth},
		Contexts: map[string]*clientcmdapi.Context{
			name: {Cluster: name, AuthInfo: user, Namespace: manifest.Namespace},
		},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return statedir.WriteFile(path, encoded)
}

// nextSteps returns the commands that the user might try next.
func (s *sandbox) nextSteps() string {
	var text strings.Builder
	try := func(command string, args ...any) { fmt.Fprintf(&text, "  "+command+"\n", args...) }
	text.WriteString("In another terminal, try:\n\n")
	try("export KUBECONFIG=%s", shellQuote(s.Dir.Kubeconfig()))
	if s.NoController {
		try("muster run --namespace %s --kubeconfig %s --metrics-bind-address 0 --health-addr 0 &",
			manifest.Namespace, shellQuote(s.Dir.MusterKubeconfig()))
	}
	if s.Empty {
		try("kubectl apply -f examples/aws.yaml")
	}
	try("kubectl get machines --watch")
	try("kubectl scale machineset worker-aws --replicas 4")
	dir := shellQuote(string(s.Dir))
	try("%s cloud list --dir %s", invocation(), dir)
	try("%s cloud terminate MACHINE --dir %s", invocation(), dir)
	if !s.Empty {
		text.WriteString("\nTo see a rollout that meets a shortage, and falls back:\n\n")
		try("%s cloud fault add no-capacity --type m7i.xlarge --dir %s", invocation(), dir)
		try(`kubectl patch machineset worker-aws --type merge -p ` +
			`'{"spec":{"template":{"spec":{"providerSpec":{"value":{"instanceType":"m7i.xlarge"}}}}}}'`)
		try("kubectl get machinesetpolicies --watch")
	}
	fmt.Fprintf(&text, "\nThe logs are in %s. Ctrl-C stops the sandbox.", s.Dir.Logs())
	return text.String()
}

// invocation returns the command with which the user runs this program.
func invocation() string {
	if strings.Contains(os.Args[0], "go-build") {
		return "go run ./cmd/muster-sandbox"
	}
	return shellQuote(os.Args[0])
}

var plainWord = regexp.MustCompile(`^[\w./:,@-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
