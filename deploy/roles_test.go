package deploy_test

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

// A grant is a rule that is bound in a namespace, or in the whole cluster if that is empty.
type grant struct {
	rbacv1.PolicyRule
	namespace string
}

func TestEveryModeCanReadTheProxyAndItsCAs(t *testing.T) {
	for _, values := range []string{
		"openshift=false", "openshift=true", "shadow=true", "shadow=true,serviceAccount.name=theirs",
		"webhook.enabled=false", "serviceAccount.name=theirs,clusterAPI.enabled=true,eventQueue.aws=queue",
	} {
		granted := grants(t, mustRender(t, values))
		for _, needed := range [][2]string{
			{"infrastructures", "cluster"}, {"proxies", "cluster"},
			{"configmaps", "kube-cloud-config"}, {"configmaps", "trusted-ca-bundle"},
		} {
			if !slices.ContainsFunc(granted, func(g grant) bool {
				return g.namespace == "" && slices.Contains(g.Verbs, "get") &&
					slices.Contains(g.Resources, needed[0]) && slices.Contains(g.ResourceNames, needed[1])
			}) {
				t.Errorf("with %s, Muster cannot get %s", values, needed)
			}
		}
	}
}

func TestAShadowCanOnlyReadAndCannotSeeTheElection(t *testing.T) {
	var leases []string
	ledger := false
	for _, g := range grants(t, mustRender(t, "openshift=true,shadow=true")) {
		for _, verb := range g.Verbs {
			if !slices.Contains([]string{"get", "list", "watch"}, verb) {
				t.Errorf("a shadow may %s %s", verb, g.Resources)
			}
		}
		if slices.Contains(g.Resources, "leases") {
			leases = append(leases, g.namespace)
		}
		ledger = ledger || slices.Contains(g.ResourceNames, "muster-disruptions")
	}
	if !ledger || !slices.Equal(leases, []string{"kube-node-lease"}) {
		t.Errorf("a shadow can read the ledger: %t, and the Leases of %q", ledger, leases)
	}
}

// grants returns what the Deployment's account may do, and requires that every binding is for that account.
func grants(t *testing.T, rendered []byte) (all []grant) {
	t.Helper()
	account := deployment(t, rendered).Spec.Template.Spec.ServiceAccountName
	roles := documents[rbacv1.ClusterRole](t, rendered)
	for _, binding := range documents[rbacv1.RoleBinding](t, rendered) {
		if binding.RoleRef.Name == "" {
			continue
		}
		if len(binding.Subjects) != 1 || binding.Subjects[0].Name != account {
			t.Errorf("%s %s is for %v, want %s", binding.Kind, binding.Name, binding.Subjects, account)
		}
		for _, role := range roles {
			if role.Kind != binding.RoleRef.Kind || role.Name != binding.RoleRef.Name {
				continue
			}
			if role.AggregationRule != nil {
				all = append(all, grant{rbacv1.PolicyRule{Verbs: []string{rbacv1.VerbAll}}, binding.Namespace})
			}
			for _, rule := range role.Rules {
				all = append(all, grant{rule, binding.Namespace})
			}
		}
	}
	return all
}
