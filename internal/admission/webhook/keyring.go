package webhook

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"maps"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret's keys, besides those of every TLS Secret.
const (
	// bundleKey has the CA that signs, followed by the earlier CAs that have not expired.
	bundleKey = "ca.crt"
	signerKey = "ca.key"
)

// A certificate is replaced when a third of its life is left. So a CA is trusted for years
// after its successor appears, and outlives every certificate that it has signed.
const (
	caLife      = 10 * servingLife
	servingLife = 365 * 24 * time.Hour
)

// renew returns the Secret's data with whatever is missing, broken or due for renewal
// replaced, and a serving certificate for all the names.
func renew(data map[string][]byte, names []string, now time.Time) (map[string][]byte, error) {
	next := map[string][]byte{}
	maps.Copy(next, data)
	ca, err := tls.X509KeyPair(next[bundleKey], next[signerKey])
	if err != nil || !ca.Leaf.IsCA || dueForRenewal(ca.Leaf, now) {
		if ca, err = replaceCA(next, now); err != nil {
			return nil, err
		}
	}
	if servingCertUsable(next, names, now) {
		return next, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: SecretName}, NotAfter: now.Add(servingLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	next[corev1.TLSCertKey], next[corev1.TLSPrivateKeyKey], err = issue(template, &ca, now)
	return next, err
}

func dueForRenewal(c *x509.Certificate, now time.Time) bool {
	return c.NotAfter.Sub(now) < c.NotAfter.Sub(c.NotBefore)/3
}

// replaceCA keeps trusting the earlier CAs, so that no replica's certificate is refused.
func replaceCA(data map[string][]byte, now time.Time) (tls.Certificate, error) {
	bundle, key, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: SecretName + "-ca"}, NotAfter: now.Add(caLife),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}, nil, now)
	earlier, _ := cert.ParseCertsPEM(data[bundleKey]) // A CA that cannot be read is dropped.
	expired := func(c *x509.Certificate) bool { return now.After(c.NotAfter) }
	kept, encodeErr := cert.EncodeCertificates(slices.DeleteFunc(earlier, expired)...)
	if err := errors.Join(err, encodeErr); err != nil {
		return tls.Certificate{}, err
	}
	data[bundleKey], data[signerKey] = slices.Concat(bundle, kept), key
	return tls.X509KeyPair(bundle, key)
}

// servingCertUsable reports whether the serving certificate is trusted, is valid for all the
// names, and is not due for renewal.
func servingCertUsable(data map[string][]byte, names []string, now time.Time) bool {
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil || dueForRenewal(pair.Leaf, now) {
		return false
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(data[bundleKey])
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now})
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		return pair.Leaf.VerifyHostname(name) != nil
	})
}

// issue makes a new key and a certificate for it. With a nil CA, the certificate is self-signed.
func issue(template *x509.Certificate, ca *tls.Certificate, now time.Time) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = now.Add(-time.Hour) // The API server's clock may be behind.
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return certPEM, keyPEM, errors.Join(certErr, keyErr)
}
