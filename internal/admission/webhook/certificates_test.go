package webhook

import (
	"context"
	"crypto/x509"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

type rig struct {
	t          *testing.T
	api        client.WithWatch
	now        time.Time
	mutating   *registrationv1.MutatingWebhookConfiguration
	validating *registrationv1.ValidatingWebhookConfiguration
	secret     *corev1.Secret
}

func newRig(t *testing.T) *rig {
	named := metav1.ObjectMeta{Name: ConfigurationName}
	r := &rig{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		secret: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: SecretName}},
		mutating: &registrationv1.MutatingWebhookConfiguration{ObjectMeta: named,
			Webhooks: []registrationv1.MutatingWebhook{
				{
					Name: "a",
					ClientConfig: registrationv1.WebhookClientConfig{
						Service: &registrationv1.ServiceReference{Namespace: "home", Name: "hooks"},
					},
				},
			}},
		validating: &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named,
			Webhooks: []registrationv1.ValidatingWebhook{
				{Name: "a", ClientConfig: registrationv1.WebhookClientConfig{URL: new("https://127.0.0.1:8443/a")}},
				{Name: "b", ClientConfig: registrationv1.WebhookClientConfig{URL: new("https://hooks.example/b")}},
			}},
	}
	r.api = fake.NewClientBuilder().WithObjects(r.mutating, r.validating).Build()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) replica() *Certificates {
	return &Certificates{Client: r.api, Namespace: "home", Now: func() time.Time { return r.now }}
}

func (r *rig) sync(replicas ...*Certificates) {
	r.t.Helper()
	for _, c := range replicas {
		r.must(c.sync(r.t.Context()))
	}
	r.requireTrusted(replicas...)
}

// requireTrusted checks each replica as the API server would, for each webhook.
func (r *rig) requireTrusted(replicas ...*Certificates) {
	r.t.Helper()
	for _, object := range []client.Object{r.mutating, r.validating, r.secret} {
		r.must(r.api.Get(r.t.Context(), client.ObjectKeyFromObject(object), object))
	}
	for _, target := range append(targets(r.mutating), targets(r.validating)...) {
		roots, err := cert.NewPoolFromBytes(target.CABundle)
		r.must(err)
		name := "hooks.home.svc"
		if target.Service == nil {
			name = hostOf(target)
		}
		for _, c := range replicas {
			serving, err := c.GetCertificate(nil)
			r.must(err)
			_, err = serving.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: r.now})
			r.must(err)
		}
	}
}

func (r *rig) versions() [3]string {
	return [3]string{r.mutating.ResourceVersion, r.validating.ResourceVersion, r.secret.ResourceVersion}
}

func TestReplicasShareOneCertificateAndThenWriteNothing(t *testing.T) {
	r := newRig(t)
	a, b := r.replica(), r.replica()
	if _, err := a.GetCertificate(nil); err == nil {
		t.Error("a replica has a certificate before its first sync")
	}
	r.sync(a)
	before := r.versions()
	r.sync(b, a)
	if r.versions() != before || !a.serving.Load().Leaf.Equal(b.serving.Load().Leaf) {
		t.Errorf("the versions went from %v to %v, or the certificates differ", before, r.versions())
	}
}

func TestRenewalLeavesNoGap(t *testing.T) {
	r := newRig(t)
	a, b := r.replica(), r.replica()
	r.sync(a, b)
	for end := r.now.AddDate(22, 0, 0); r.now.Before(end); {
		r.now = r.now.AddDate(0, 3, 0)
		r.requireTrusted(a, b)
		r.sync(a)
		r.requireTrusted(b) // It has not heard of the renewal yet.
		r.sync(b)
	}
	if bundle, err := cert.ParseCertsPEM(r.secret.Data[bundleKey]); err != nil || len(bundle) > 2 {
		t.Errorf("the bundle has %d CAs (%v), want the expired ones dropped", len(bundle), err)
	}
}

func TestDamageIsRepaired(t *testing.T) {
	spoil := func(key string) func(*rig) error {
		return func(r *rig) error {
			r.secret.Data[key] = []byte("nonsense")
			return r.api.Update(r.t.Context(), r.secret)
		}
	}
	for name, damage := range map[string]func(*rig) error{
		"a spoilt CA":          spoil(bundleKey),
		"a spoilt CA key":      spoil(signerKey),
		"a spoilt serving key": spoil(corev1.TLSPrivateKeyKey),
		"a deleted Secret":     func(r *rig) error { return r.api.Delete(r.t.Context(), r.secret) },
		"years switched off": func(r *rig) error { //nolint:unparam // the table sets the signature
			r.now = r.now.AddDate(11, 0, 0)
			return nil
		},
		"a new address without a bundle": func(r *rig) error {
			r.validating.Webhooks[1].ClientConfig = registrationv1.WebhookClientConfig{URL: new("https://[::1]:8443/b")}
			return r.api.Update(r.t.Context(), r.validating)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c := r.replica()
			r.sync(c)
			r.must(damage(r))
			r.sync(c)
		})
	}
}

func TestASlowReplicaCannotPublishAnOlderCA(t *testing.T) {
	r := newRig(t)
	slow, quick := r.replica(), r.replica()
	slow.Client = interceptor.NewClient(r.api, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch,
			opts ...client.PatchOption) error {
			r.must(c.Delete(ctx, r.secret))
			r.sync(quick)
			return c.Patch(ctx, obj, patch, opts...)
		},
	})
	if err := slow.sync(t.Context()); !apierrors.IsConflict(err) {
		t.Errorf("got %v, want a conflict", err)
	}
	r.requireTrusted(quick)
}

func TestAMissingConfigurationIsReportedAndDoesNotCostReadiness(t *testing.T) {
	r := newRig(t)
	r.must(r.api.Delete(t.Context(), r.mutating))
	r.must(r.api.Delete(t.Context(), r.validating))
	c := r.replica()
	if err := c.sync(t.Context()); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want the configurations named as missing", err)
	}
	_, err := c.GetCertificate(nil)
	r.must(err)
}
