package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	metadataTimeout  = 5 * time.Second
	maxMetadataReply = 1 << 20
)

// Metadata is an instance's metadata service.
type Metadata struct {
	base   string
	client *http.Client
}

// NewMetadata returns a client of the metadata service at endpoint.
func NewMetadata(endpoint string) (Metadata, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https"}, u.Scheme) || u.RawQuery != "" {
		return Metadata{}, fmt.Errorf("the metadata endpoint %q is not a URL like http://HOST[:PORT]", endpoint)
	}
	return Metadata{base: strings.TrimSuffix(endpoint, "/"), client: &http.Client{
		// Proxies and redirects are off, because another host would answer for another instance.
		Transport:     &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       metadataTimeout,
	}}, nil
}

// metadataRefusal is a reply other than 200.
type metadataRefusal struct {
	path   string
	status int
}

func (r metadataRefusal) Error() string {
	return fmt.Sprintf("%s answered %d %s", r.path, r.status, http.StatusText(r.status))
}

// Ask sends a request and returns the reply's body. Each cloud requires one header of its own.
func (m Metadata) Ask(ctx context.Context, method, path, header, value string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, m.base+path, http.NoBody)
	if err != nil {
		return "", err
	}
	request.Header.Set(header, value)
	reply, err := m.client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return "", metadataRefusal{path, reply.StatusCode}
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxMetadataReply))
	return strings.TrimSpace(string(body)), err
}

// MetadataRefused reports whether err is a reply of a metadata service with that HTTP status.
func MetadataRefused(err error, status int) bool {
	r, ok := errors.AsType[metadataRefusal](err)
	return ok && r.status == status
}
