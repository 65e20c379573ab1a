//go:build clusterapi

package clusterapi

import (
	"flag"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

var realProvider = flag.String("aws-provider", "",
	"absolute `path` of the AWS provider's manager binary, to run in place of the stand-in")

// Only what the hand-over needs is on.
const providerFeatures = "BootstrapFormatIgnition=true,EKS=false,MachinePool=false,ROSA=false," +
	"EventBridgeInstanceState=false,ExternalResourceGC=false,TagUnmanagedNetworkResources=false," +
	"AutoControllerIdentityCreator=false"

// installRealProvider serves the provider's webhooks from a process of their own, which has no controllers.
// They thus outlast the controllers that each test starts and stops.
func (w *world) installRealProvider(config string) {
	identity := infraObject("AWSClusterControllerIdentity", "", "default")
	identity.Object["spec"] = map[string]any{"allowedNamespaces": map[string]any{}}
	w.Create(identity)

	installation.gateway = w.newGateway()
	address, _ := w.runRealProvider("aws-provider-webhooks", installation.gateway,
		aws.Credentials{AccessKeyID: "none", SecretAccessKey: "none"}, "--disable-controllers=unmanaged")
	w.registerWebhooks("aws-provider", address, filepath.Join(config, "webhook", "manifests.yaml"),
		"awscluster", "awsmachine", "awsmachinetemplate")
}

// startRealProvider runs the provider's controllers for the tenant.
func (w *world) startRealProvider() (stop func()) {
	// The provider looks at an instance that is ending only once a minute, or at each resync.
	_, stop = w.runRealProvider(w.Namespace+"-provider", w.gateway, w.keys(), "--namespace="+w.twinNamespace,
		"--sync-period=15s")
	return stop
}

// runRealProvider returns the address of the webhook server, which the provider cannot run without.
func (w *world) runRealProvider(name string, g *gateway, keys aws.Credentials, args ...string) (string, func()) {
	w.t.Helper()
	kubeconfig := w.Dir.Path(name + ".kubeconfig")
	must(w.t, os.WriteFile(kubeconfig, kubeconfigOf(w.t, w.Sandbox, providerUser), 0o600))
	var endpoints []string
	for service := range strings.FieldsSeq("ec2 eks elasticloadbalancing events s3 secretsmanager sqs ssm sts tagging") {
		endpoints = append(endpoints, service+"="+g.URL)
	}
	env := []string{
		"KUBECONFIG=" + kubeconfig,
		"AWS_ACCESS_KEY_ID=" + keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + keys.SecretAccessKey,
		"AWS_REGION=" + region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		// Some of the provider's clients ignore --service-endpoints.
		"AWS_ENDPOINT_URL=" + g.URL,
		// Go sends everything but requests to loopback through these.
		"HTTP_PROXY=" + g.URL, "HTTPS_PROXY=" + g.URL,
	}
	address, port, certs := w.prepareWebhookServer(name)
	return address, w.StartAddonWith(w.t, name, env, *realProvider, append(args,
		"--service-endpoints="+region+":"+strings.Join(endpoints, ","), "--feature-gates="+providerFeatures,
		"--webhook-port="+port, "--webhook-cert-dir="+certs, "--health-addr=0", "--diagnostics-address=0")...)
}
