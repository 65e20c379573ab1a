// Package validity tells whether a MachineSet's template could launch, without launching anything. Preflight and the
// condition TemplateValid both use it. Start with Checker in check.go. The condition's controller is in
// reconciler.go.
package validity

import (
	"context"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	admissionrules "github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/accounts"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/mapi"
)

// A Checker checks templates. It changes nothing in the cluster or the cloud.
type Checker struct {
	API       accounts.Source
	Providers cloud.Providers
	Accounts  inventory.Connector
	// Admission, if set, returns the rules that give a Machine its defaults.
	Admission func(context.Context) (admissionrules.Rules, error)
}

// A Template is the next Machine of a set, as its provider would see it.
type Template struct {
	Machine cloud.Machine
	Spec    cloud.Spec
	Account cloud.AccountKey

	// refusal is why admission would keep the Machine from launching, or nil.
	refusal *cloud.Error
}

// Template returns the Machine that the set would make, with its defaults: the set may have been stored without them.
// The error has the class Invalid if the template can never launch.
func (c Checker) Template(ctx context.Context, set *machinev1.MachineSet) (t Template, err error) {
	made := mapi.NewMachine(set)
	if made.Spec.ProviderSpec.Value == nil {
		return t, cloud.Errorf(cloud.Invalid, "spec.template.spec.providerSpec.value is required")
	}
	if c.Admission != nil {
		admission, err := c.Admission(ctx)
		if err != nil {
			return t, err
		}
		if made, err = admission.WithDefaults(made); err != nil {
			return t, err
		}
		t.refusal = admission.CheckLaunch(made)
	}
	t.Machine = cloud.Machine{
		Namespace: set.Namespace, Name: set.Name, Set: set.Name, Owner: cloud.Owner(set.Namespace, set.Name),
		ClusterID:    made.Labels[machinev1.MachineClusterIDLabel],
		Role:         made.Labels[mapi.RoleLabel],
		Windows:      made.Labels[mapi.OSLabel] == "Windows",
		ProviderSpec: made.Spec.ProviderSpec.Value.Raw,
	}
	kind := c.Providers.KindOf(t.Machine.ProviderSpec)
	provider := c.Providers.ForKind(kind)
	if provider == nil {
		return t, cloud.InvalidField("kind", "Muster has no provider for %q", kind)
	}
	if t.Machine.Platform, err = c.API.Platform(ctx); err != nil {
		return t, err
	}
	t.Spec, err = provider.Parse(t.Machine)
	t.Account = cloud.AccountKey{Provider: provider.Traits().Name, Scope: t.Spec.Scope, Credentials: t.Spec.Credentials}
	return t, err
}

// Check reports on a set's spec and Secrets, and on everything in the cloud that its template names.
func (c Checker) Check(ctx context.Context, set *machinev1.MachineSet) []cloud.Check {
	return c.check(ctx, set, func(t Template, connection inventory.Connection) []cloud.Check {
		return cloud.CheckTemplate(ctx, connection.Account, t.Machine)
	})
}

// The subjects that are checked before the cloud is asked.
const (
	specSubject        = "providerSpec"
	userDataSubject    = "userDataSecret"
	credentialsSubject = "credentialsSecret"
)

func (c Checker) check(
	ctx context.Context, set *machinev1.MachineSet, askCloud func(Template, inventory.Connection) []cloud.Check,
) []cloud.Check {
	t, err := c.Template(ctx, set)
	if err != nil {
		return []cloud.Check{failure(specSubject, err)}
	}
	checks := append(t.refusals(), c.checkUserData(ctx, t)...)
	// Connect gives the same class of error for a missing Secret and for an API server that did not answer.
	if ref := t.Account.Credentials; ref.Name != "" {
		if _, err := c.API.Secret(ctx, ref); err != nil {
			return append(checks, unreadableSecret(credentialsSubject, "credentials", ref, err))
		}
	}
	connection, err := c.Accounts.Connect(ctx, t.Account)
	if err != nil {
		return append(checks, failure(credentialsSubject, err))
	}
	return append(checks, askCloud(t, connection)...)
}

// refusals returns the faults for which Muster itself would not launch the Machine, although its provider could.
func (t Template) refusals() (checks []cloud.Check) {
	if t.refusal != nil {
		checks = append(checks, failure(specSubject, t.refusal))
	}
	if t.Machine.ClusterID == "" {
		checks = append(checks, cloud.Check{Subject: "spec.template.metadata.labels",
			Verdict: cloud.NotHeld.Because("label %s is required", machinev1.MachineClusterIDLabel)})
	}
	return checks
}

func (c Checker) checkUserData(ctx context.Context, t Template) []cloud.Check {
	if t.Spec.UserDataSecret == "" {
		return nil
	}
	check := cloud.Check{Subject: userDataSubject, Verdict: cloud.Verdict{Outcome: cloud.Held}}
	ref := cloud.SecretRef{Namespace: t.Machine.Namespace, Name: t.Spec.UserDataSecret}
	data, err := c.API.Secret(ctx, ref)
	switch _, found := data[mapi.UserDataKey]; {
	case err != nil:
		check = unreadableSecret(userDataSubject, "user-data", ref, err)
	case !found:
		check.Verdict = cloud.NotHeld.Because("user-data Secret %s has no key %s", ref, mapi.UserDataKey)
	}
	return []cloud.Check{check}
}

func unreadableSecret(subject, kind string, ref cloud.SecretRef, err error) cloud.Check {
	check := cloud.Check{Subject: subject}
	switch {
	case apierrors.IsNotFound(err):
		check.Verdict = cloud.NotHeld.Because("%s Secret %s does not exist", kind, ref)
	case apierrors.IsForbidden(err):
		check.Verdict = cloud.NotHeld.Because("cannot read %s Secret %s: %v", kind, ref, err)
	default:
		check.Verdict, check.Temporary = cloud.NotChecked.Because("cannot read %s Secret %s: %v", kind, ref, err), true
	}
	return check
}

// failure turns an error into a check. Only an invalid spec and unusable credentials are definite.
func failure(subject string, err error) cloud.Check {
	if class := cloud.Classify(err).Class; class == cloud.Invalid || class == cloud.Unauthorised {
		return cloud.Check{Subject: subject, Verdict: cloud.NotHeld.Because("%v", err)}
	}
	return cloud.Check{Subject: subject, Verdict: cloud.NotChecked.Because("%v", err), Temporary: true}
}
