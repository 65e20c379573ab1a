package termination

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	requestTimeout = 5 * time.Second
	maxReply       = 1 << 20
)

// metadata is an instance's metadata service.
type metadata struct {
	base   string
	client *http.Client
}

func newMetadata(endpoint string) (metadata, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" {
		return metadata{}, fmt.Errorf("the metadata endpoint %q is not a URL like http://HOST[:PORT]", endpoint)
	}
	return metadata{base: strings.TrimSuffix(endpoint, "/"), client: &http.Client{
		// No proxy and no redirect: another host would answer for another instance.
		Transport:     &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       requestTimeout,
	}}, nil
}

// refusal is a reply other than 200.
type refusal struct {
	path   string
	status int
}

func (r refusal) Error() string {
	return fmt.Sprintf("%s answered %d %s", r.path, r.status, http.StatusText(r.status))
}

// ask sends a request with the one header that each cloud demands.
func (m metadata) ask(ctx context.Context, method, path, header, value string) (string, error) {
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
		return "", refusal{path, reply.StatusCode}
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	return strings.TrimSpace(string(body)), err
}
