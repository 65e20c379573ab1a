package cli

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

const exportedMachine = `apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata: {name: a, uid: "1"}
spec:
  providerID: aws:///us-east-1a/i-1
  lifecycleHooks: {preDrain: [{name: example.com/backup, owner: ops}]}
  providerSpec:
    value: {kind: AWSMachineProviderConfig, ami: {id: ami-1}, instanceType: m6i.large, subnet: {id: subnet-1}, securityGroups: [{id: sg-1}],
      iamInstanceProfile: {id: p}, userDataSecret: {name: user-data}, credentialsSecret: {name: aws-cloud-credentials}}
---
apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata: {name: cluster}
status: {infrastructureName: prod, platformStatus: {type: AWS, aws: {region: us-east-1}}}
`

func TestConvert(t *testing.T) {
	example := func(name string) string {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	aws := example("aws.yaml")
	files := map[string]string{
		"aws.yaml": aws, "azure.yaml": example("azure.yaml"), "exported.yaml": exportedMachine,
		"blocked.yaml": strings.NewReplacer("id: sandbox-worker-profile", "arn: arn:aws:iam::1:instance-profile/p",
			"aws-cloud-credentials", "other", "replicas:", "replica:").Replace(aws),
		"secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n",
		"broken.yaml": "kind: [\n",
	}
	// Package signal must first be used outside the fake clock's bubble.
	signal.Reset(os.Interrupt)
	onStage(t, func(s *stage) {
		s.t.Chdir(s.t.TempDir())
		for name, text := range files {
			s.must(os.WriteFile(name, []byte(text), 0o600))
		}
		s.run(
			"convert -f aws.yaml",
			"convert exported.yaml --cluster-api-namespace capi",
			"convert -f aws.yaml -f blocked.yaml",
			"convert azure.yaml",
			"convert aws.yaml --cluster-name other",
			"convert secret.yaml",
			"convert broken.yaml",
			"convert missing.yaml",
			"convert",
		)
	})
}
