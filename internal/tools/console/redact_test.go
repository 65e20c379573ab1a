package console

import (
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestNothingSecretLeavesTheServer(t *testing.T) {
	set := newSet("web", 1)
	set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(`{
		"gcpMetadata": [{"key": "user-data", "value": "CANARY"}, {"key": "innocent", "value": "CANARY"}],
		"userData": "CANARY", "customData": ["CANARY"], "adminPassword": 86753090,
		"credentials": {"id": "CANARY", "nested": {"deep": "CANARY"}},
		"tags": [{"name": "api-token", "value": "CANARY"}, {"name": "team", "value": "platform"}],
		"labels": {"db_password": "CANARY"},
		"certificate": "-----BEGIN RSA PRIVATE KEY-----\nCANARY",
		"storageAccountURI": "https://logs.test/boot?sig=CANARY", "proxy": "http://me:CANARY@proxy.test",
		"userDataSecret": {"name": "worker-user-data"}, "subscriptionID": "1234", "description": "for the shop"
	}`)}
	m := newMachine(set, "a")
	m.Labels["join-token"] = "CANARY"
	m.Annotations["kubectl.kubernetes.io/last-applied-configuration"] = `{"spec":"CANARY"}`
	m.Annotations["deployer.test/original"] = `{"spec":{"providerSpec":"CANARY"}}`
	m.Annotations["muster.dev/launch-intent"] = `{"v":1,"stage":"born","spec":{"customData":"CANARY"}}`
	m.Spec.ObjectMeta = machinev1.ObjectMeta{Annotations: map[string]string{"bootstrap-script": "CANARY"}}
	s := serve(t, newFakeCluster(set, m))

	for _, path := range []string{"/api/fleet", "/api/machines/fleet/a", "/api/sets/fleet/web"} {
		r := s.request("GET", path, "")
		if r.status != 200 || strings.Contains(r.body, "CANARY") || strings.Contains(r.body, "86753090") {
			t.Errorf("%s: got %d %s", path, r.status, r.body)
		}
		if path != "/api/fleet" {
			requireText(t, r.body, "name: worker-user-data", "key: user-data", "value: platform", "logs.test/boot",
				"1234", "for the shop")
		}
	}
	if held := s.cluster.machines.Items()[0]; held.Labels["join-token"] != "CANARY" {
		t.Error("hiding a value changed the feed")
	}
}
