package kubelet

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/kubelet/marker"
)

// requestTimeout is how long a real kubelet waits for a certificate before it asks again.
const requestTimeout = 15 * time.Minute

// disk is what an instance keeps across boots. The cloud model stores the disk outside any account, so the
// disk also outlasts a restart of the sandbox.
type disk struct {
	// Certificate is the client certificate, until it has been used.
	Certificate []byte `json:"certificate,omitempty"`
	// Joined is set once the kubelet has asked for its serving certificate.
	Joined bool `json:"joined,omitempty"`
}

const diskKind = "kubelet-certificates"

func (f *fleet) readDisk(k *kubelet) (d disk, err error) {
	if r, ok := f.Cloud.Get(cloudsim.Account{}, diskKind, k.instance.ID); ok {
		err = json.Unmarshal(r.Detail, &d)
	}
	return d, err
}

func (f *fleet) writeDisk(k *kubelet, d disk) {
	detail, _ := json.Marshal(d) // Bytes and a flag always encode.
	f.Cloud.Put(cloudsim.Resource{Kind: diskKind, ID: k.instance.ID, Instance: k.instance.ID, Detail: detail})
}

// key derives a kubelet's private key from the model's secret, which avoids storing thousands of keys.
func (f *fleet) key(k *kubelet, signer string) (*ecdsa.PrivateKey, error) {
	seed := sha256.Sum256([]byte(f.Cloud.Secret(k.instance.Account) + k.instance.ID + signer))
	return ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:])
}

// bootstrap returns the kubelet's client certificate once it has been issued. Until then it returns nil
// and keeps a request open. It reads requests from the cache, so waiting costs no API call.
func (f *fleet) bootstrap(ctx context.Context, k *kubelet) ([]byte, error) {
	const signer = certificatesv1.KubeAPIServerClientKubeletSignerName
	requests, err := f.requests.ByIndex(byInstance, k.instance.ID)
	if err != nil {
		return nil, err
	}
	attempt := int(f.Cloud.Now().Sub(k.booted) / requestTimeout)
	name := k.requestName(signer, attempt)
	open := false
	for _, object := range requests {
		csr := object.(*certificatesv1.CertificateSigningRequest)
		if csr.Spec.SignerName == signer && len(csr.Status.Certificate) > 0 {
			return csr.Status.Certificate, nil
		}
		open = open || csr.Name == name
	}
	if open {
		return nil, nil
	}
	var names []string
	if bytes.Contains(k.instance.UserData, []byte(marker.BadRequest)) {
		names = []string{k.instance.NodeName}
	}
	csr, err := f.newRequest(k, name, signer, certificatesv1.UsageClientAuth, names, nil)
	if err != nil {
		return nil, err
	}
	api := f.bootstrapper.CertificateSigningRequests()
	return nil, ignoreAlreadyExists(api.Create(ctx, csr, metav1.CreateOptions{}))
}

// requestServing asks for a serving certificate as the Node, authenticated by the kubelet's client
// certificate.
func (f *fleet) requestServing(ctx context.Context, k *kubelet, certificate []byte) error {
	const signer = certificatesv1.KubeletServingSignerName
	csr, err := f.newRequest(k, k.requestName(signer, 0), signer, certificatesv1.UsageServerAuth,
		[]string{k.instance.NodeName}, []net.IP{net.ParseIP(k.instance.PrivateIP)})
	if err != nil {
		return err
	}
	identity, err := f.identity(k, certificate)
	if err != nil {
		return err
	}
	// client-go would cache a transport, and keep a connection, for each certificate.
	once := &http.Client{Transport: &http.Transport{TLSClientConfig: identity, DisableKeepAlives: true},
		Timeout: time.Minute}
	client, err := certificatesclient.NewForConfigAndClient(rest.AnonymousClientConfig(f.Server), once)
	if err != nil {
		return err
	}
	return ignoreAlreadyExists(client.CertificateSigningRequests().Create(ctx, csr, metav1.CreateOptions{}))
}

func (f *fleet) identity(k *kubelet, certificate []byte) (*tls.Config, error) {
	key, err := f.key(k, certificatesv1.KubeAPIServerClientKubeletSignerName)
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(f.Server)
	config.CertData = certificate
	if config.KeyData, err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return nil, err
	}
	return rest.TLSConfigFor(config)
}

// requestName gives the same name after a restart of the sandbox, so that no request is made twice.
func (k *kubelet) requestName(signer string, attempt int) string {
	sum := sha256.Sum256(fmt.Append(nil, k.bootID(), signer, attempt))
	return fmt.Sprintf("csr-%x", sum[:6])
}

func (f *fleet) newRequest(
	k *kubelet, name, signer string, usage certificatesv1.KeyUsage, names []string, ips []net.IP,
) (*certificatesv1.CertificateSigningRequest, error) {
	key, err := f.key(k, signer)
	if err != nil {
		return nil, err
	}
	subject := &pkix.Name{CommonName: "system:node:" + k.instance.NodeName, Organization: []string{nodesGroup}}
	request, err := cert.MakeCSR(key, subject, names, ips)
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{marker.Instance: k.instance.ID}},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: signer,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, usage},
		},
	}, err
}
