package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// SecretName names the Secret that the replicas share.
	SecretName = "muster-webhook"
	// ConfigurationName names both the mutating and the validating configuration.
	ConfigurationName = "muster"

	// The Secret is polled, so that Muster needs no permission to list or watch Secrets.
	syncPeriod  = 10 * time.Second
	retryPeriod = time.Second
)

// Certificates keeps a self-made CA and serving certificate in a Secret, and the
// CA in the webhook configurations. Every replica runs one. The replicas need no
// leader, because each write conflicts unless its writer has read the previous write.
type Certificates struct {
	// Client must read the API server, not a cache.
	Client    client.Client
	Namespace string
	Now       func() time.Time

	serving atomic.Pointer[tls.Certificate]
}

// GetCertificate is for tls.Config.
func (c *Certificates) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if serving := c.serving.Load(); serving != nil {
		return serving, nil
	}
	return nil, fmt.Errorf("the certificate in Secret %s/%s is not loaded yet", c.Namespace, SecretName)
}

// NeedLeaderElection is false, because a replica that is not the leader serves webhooks too.
func (*Certificates) NeedLeaderElection() bool { return false }

// Start keeps the certificates current until ctx ends. A failure stops nothing: the last
// certificate stays in use, and the controller is safe without a webhook.
func (c *Certificates) Start(ctx context.Context) error {
	log := logf.Log.WithName("webhook")
	var logged string
	for {
		attempt, cancel := context.WithTimeout(ctx, time.Minute)
		err := c.sync(attempt)
		cancel()
		pause := retryPeriod
		switch {
		case err == nil:
			pause = syncPeriod
			logged = ""
		case ctx.Err() != nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
			// Another replica came first, and the next attempt takes its result.
		case err.Error() != logged:
			logged = err.Error()
			log.Error(err, "Cannot keep the webhooks' certificate current")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// sync reads the configurations before the Secret. A replica that has read an older CA than
// the published one has therefore also read an older configuration, so its patch conflicts
// and cannot put the older CA back.
func (c *Certificates) sync(ctx context.Context) error {
	var present []client.Object
	var names []string
	var absent error
	configurations := []client.Object{
		&registrationv1.MutatingWebhookConfiguration{}, &registrationv1.ValidatingWebhookConfiguration{},
	}
	for _, configuration := range configurations {
		switch err := c.Client.Get(ctx, client.ObjectKey{Name: ConfigurationName}, configuration); {
		case apierrors.IsNotFound(err):
			absent = errors.Join(absent, err)
			continue
		case err != nil:
			return fmt.Errorf("read the webhook configurations: %w", err)
		}
		present = append(present, configuration)
		for _, target := range targets(configuration) {
			names = append(names, hostOf(target))
		}
	}
	slices.Sort(names)
	data, err := c.syncSecret(ctx, slices.Compact(names))
	if err != nil {
		return fmt.Errorf("keep Secret %s/%s: %w", c.Namespace, SecretName, err)
	}
	serving, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	for _, configuration := range present {
		if err := c.publish(ctx, configuration, data[bundleKey]); err != nil {
			return fmt.Errorf("publish the CA: %w", err)
		}
	}
	// The API server accepts the new certificate only now that its CA is published.
	c.serving.Store(&serving)
	return absent
}

func (c *Certificates) syncSecret(ctx context.Context, names []string) (map[string][]byte, error) {
	secret := &corev1.Secret{}
	readErr := c.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: SecretName}, secret)
	if client.IgnoreNotFound(readErr) != nil {
		return nil, readErr
	}
	data, err := renew(secret.Data, names, c.Now())
	if err != nil || maps.EqualFunc(data, secret.Data, bytes.Equal) {
		return data, err
	}
	secret.Data = data
	if readErr == nil {
		return data, c.Client.Update(ctx, secret)
	}
	secret.Namespace, secret.Name, secret.Type = c.Namespace, SecretName, corev1.SecretTypeTLS
	return data, c.Client.Create(ctx, secret)
}

func (c *Certificates) publish(ctx context.Context, configuration client.Object, bundle []byte) error {
	before := configuration.DeepCopyObject().(client.Object)
	current := true
	for _, target := range targets(configuration) {
		current = current && bytes.Equal(target.CABundle, bundle)
		target.CABundle = bundle
	}
	if current {
		return nil
	}
	return c.Client.Patch(ctx, configuration, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{}))
}

// targets returns where each webhook of a configuration is reached.
func targets(configuration client.Object) (all []*registrationv1.WebhookClientConfig) {
	switch c := configuration.(type) {
	case *registrationv1.MutatingWebhookConfiguration:
		for n := range c.Webhooks {
			all = append(all, &c.Webhooks[n].ClientConfig)
		}
	case *registrationv1.ValidatingWebhookConfiguration:
		for n := range c.Webhooks {
			all = append(all, &c.Webhooks[n].ClientConfig)
		}
	}
	return all
}

// hostOf returns the name that the API server checks the certificate against.
func hostOf(target *registrationv1.WebhookClientConfig) string {
	if s := target.Service; s != nil {
		return s.Name + "." + s.Namespace + ".svc"
	}
	// The API server admits a Service or a valid URL, and nothing else.
	parsed, _ := url.Parse(*target.URL)
	return parsed.Hostname()
}
