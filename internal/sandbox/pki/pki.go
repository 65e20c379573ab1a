// Package pki is the sandbox's certificate authority.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/muster/muster/internal/sandbox/statedir"
)

const day = 24 * time.Hour

// A Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// Write stores the key and then the certificate, so that a certificate file never exists without its key.
func (p Pair) Write(certFile, keyFile string) error {
	if err := statedir.WriteFile(keyFile, p.Key); err != nil {
		return err
	}
	return statedir.WriteFile(certFile, p.Cert)
}

// CA is the cluster's authority. It lasts as long as its directory, so that
// certificates from before a restart stay valid.
type CA struct {
	// CertFile and KeyFile are where the CA is stored.
	CertFile, KeyFile string
	// PEM is the CA's certificate.
	PEM []byte

	pair tls.Certificate
}

// Open returns the authority in dir, which it creates on first use.
func Open(dir string) (*CA, error) {
	ca := &CA{CertFile: filepath.Join(dir, "ca.crt"), KeyFile: filepath.Join(dir, "ca.key")}
	_, err := os.Stat(ca.CertFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = ca.create()
	}
	if err != nil {
		return nil, fmt.Errorf("create the cluster's CA: %w", err)
	}
	if ca.pair, err = tls.LoadX509KeyPair(ca.CertFile, ca.KeyFile); err != nil {
		return nil, fmt.Errorf("read the cluster's CA in %s: %w", dir, err)
	}
	ca.PEM, err = cert.EncodeCertificates(ca.pair.Leaf)
	return ca, err
}

func (ca *CA) create() error {
	if err := os.MkdirAll(filepath.Dir(ca.CertFile), 0o700); err != nil {
		return err
	}
	pair, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "muster-sandbox-ca"},
		NotAfter:              time.Now().Add(3650 * day),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, nil, nil)
	if err != nil {
		return err
	}
	return pair.Write(ca.CertFile, ca.KeyFile)
}

// Server issues a certificate for a server on loopback.
func (ca *CA) Server() (Pair, error) {
	return ca.leaf(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "muster-sandbox"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// Client issues a certificate for a Kubernetes user.
func (ca *CA) Client(user string, groups ...string) (Pair, error) {
	return ca.leaf(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (ca *CA) leaf(template *x509.Certificate) (Pair, error) {
	template.NotAfter = time.Now().Add(365 * day)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return issue(template, ca.pair.Leaf, ca.pair.PrivateKey)
}

// issue creates a key and its certificate. With no parent, the certificate is self-signed.
func issue(template, parent *x509.Certificate, signer crypto.PrivateKey) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if parent == nil {
		parent, signer = template, key
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return Pair{}, err
	}
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: certPEM, Key: keyPEM}, errors.Join(certErr, keyErr)
}
