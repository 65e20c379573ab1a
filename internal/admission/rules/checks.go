package rules

import (
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

// checkHooks refuses a new hook on a deleted Machine, because the deletion may already be past the
// point at which the hook is meant to stop it.
func checkHooks(hooks, before machinev1.LifecycleHooks) (found cloud.Findings) {
	check := func(point string, hooks, before []machinev1.LifecycleHook) {
		for n, hook := range hooks {
			if !slices.Contains(before, hook) {
				found.Add(cloud.SeverityError, fmt.Sprintf("spec.lifecycleHooks.%s[%d]", point, n),
					"hook %q cannot be added or changed once the Machine is deleted, only removed", hook.Name).
					AsForbidden().At("spec.lifecycleHooks." + point)
			}
		}
	}
	check("preDrain", hooks.PreDrain, before.PreDrain)
	check("preTerminate", hooks.PreTerminate, before.PreTerminate)
	return found
}

func (r Rules) checkProviderSpec(o *object) (found cloud.Findings) {
	provider := r.provider(o)
	switch {
	case provider != nil:
		c := r.candidate(o)
		found = r.review(provider, c)
		if c.ClusterName() == "" {
			found.Add(cloud.SeverityWarning, "metadata.labels",
				"lack %s, and outside OpenShift nothing is launched without it", machinev1.MachineClusterIDLabel)
		}
	case o.providerSpec() == nil && r.specRequired():
		found = specMissing()
	case r.Providers.KindOf(o.providerSpec()) == "":
		found.Warn("kind", "not set, so Muster neither checks nor launches this spec")
	default:
		found.Warn("kind", "Muster has no provider for %q, so it neither checks nor launches this spec",
			r.Providers.KindOf(o.providerSpec()))
	}
	for n := range found {
		found[n].Path = o.wholePath(found[n].Path)
	}
	return found
}

// specRequired is false on a platform that Muster has no provider for, where a Machine may need no providerSpec.
func (r Rules) specRequired() bool {
	return r.platform().Status.Type == "" || r.platformProvider() != nil
}

func specMissing() (found cloud.Findings) {
	found.Add(cloud.SeverityError, cloud.SpecPath, "is required: it describes the instance").AsRequired()
	return found
}

func (r Rules) review(provider cloud.Admitter, c cloud.Candidate) cloud.Findings {
	// A spec with a misspelt field got no defaults, so any other finding might blame a field that is right.
	if misspelt := r.Providers.Misspelt(provider, c); misspelt != nil {
		return misspelt
	}
	found := provider.Review(c)
	// A spec that cannot be read gets no defaults, so a missing Secret may be no mistake.
	if c.Offline || slices.ContainsFunc(found, cloud.Finding.Unreadable) {
		return found
	}
	spec, _ := provider.Parse(c.Machine)
	for _, secret := range []struct {
		field   string
		ref     cloud.SecretRef
		without string
	}{
		{"credentialsSecret", spec.Credentials, "the controller's own identity is used"},
		{"userDataSecret", cloud.SecretRef{Namespace: c.Namespace, Name: spec.UserDataSecret},
			"the instance gets no user data"},
	} {
		switch {
		case secret.ref.Name != "":
			r.checkExists(&found, secret.field, secret.ref)
		case r.openShift():
			unnamed := found.Refuse(secret.field+".name", "is required").AsRequired()
			if given := cloud.SpecField(c.ProviderSpec, secret.field); given == nil || string(given) == "null" {
				unnamed.At("providerSpec." + secret.field)
			}
		default:
			found.Warn(secret.field, "not set, so %s", secret.without)
		}
	}
	return found
}

// checkExists only warns of a missing Secret, because the Secret may be about to be created.
func (r Rules) checkExists(found *cloud.Findings, field string, ref cloud.SecretRef) {
	if exists, err := r.Cluster.HasSecret(ref); err != nil {
		found.Warn(field, "Secret %s cannot be read: %v", ref, err)
	} else if !exists {
		found.Warn(field, "Secret %s does not exist, and nothing is launched until it does", ref)
	}
}
