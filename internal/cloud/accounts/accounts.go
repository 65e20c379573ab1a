// Package accounts turns the name of an account into connected cloud clients.
package accounts

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
)

// Source reads what a connection is made from.
type Source interface {
	Secret(ctx context.Context, ref cloud.SecretRef) (map[string][]byte, error)
	Platform(ctx context.Context) (cloud.Platform, error)
}

// Pool keeps one connection per account, so that its Machines share tokens,
// caches and pacing. It is safe for concurrent use.
type Pool struct {
	providers cloud.Providers
	source    Source

	mu          sync.Mutex
	connections map[cloud.AccountKey]connection
}

type connection struct {
	access cloud.Access
	inventory.Connection
}

// NewPool returns an empty pool.
func NewPool(providers cloud.Providers, source Source) *Pool {
	return &Pool{providers: providers, source: source, connections: map[cloud.AccountKey]connection{}}
}

// Connect returns the account's clients, rebuilt if its Secret or the platform
// has changed. Its errors say that nothing reached the cloud.
func (p *Pool) Connect(ctx context.Context, key cloud.AccountKey) (none inventory.Connection, _ error) {
	access, err := p.access(ctx, key)
	if err != nil {
		return none, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c, ok := p.connections[key]; ok && reflect.DeepEqual(c.access, access) {
		return c.Connection, nil
	}
	provider := p.providers.Named(key.Provider)
	if provider == nil {
		return none, cloud.Errorf(cloud.Blocked, "there is no provider named %q", key.Provider)
	}
	// The clients outlive this call.
	account, err := provider.Connect(context.WithoutCancel(ctx), access)
	if err != nil {
		if key.Credentials.Name == "" {
			return none, cloud.Errorf(cloud.Unauthorised, "the controller's own credentials: %v", err)
		}
		return none, cloud.Errorf(cloud.Unauthorised, "credentials Secret %s: %v", key.Credentials, err)
	}
	c := inventory.Connection{Account: account, Credentials: fingerprint(access.Secret)}
	p.connections[key] = connection{access, c}
	return c, nil
}

// fingerprint tells one content of a Secret from another. Launch records store it, so it
// must not change between releases, and it is too short to confirm a guess of the keys.
func fingerprint(secret map[string][]byte) string {
	encoded, _ := json.Marshal(secret) // A map of bytes always encodes, in order of key.
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:5])
}

func (p *Pool) access(ctx context.Context, key cloud.AccountKey) (cloud.Access, error) {
	platform, err := p.source.Platform(ctx)
	if err != nil {
		return cloud.Access{}, cloud.Errorf(cloud.Blocked, "%v", err)
	}
	access := cloud.Access{Scope: key.Scope, Platform: platform}
	if key.Credentials.Name == "" {
		return access, nil
	}
	access.Secret, err = p.source.Secret(ctx, key.Credentials)
	switch {
	case apierrors.IsNotFound(err):
		return access, cloud.Errorf(cloud.Unauthorised, "credentials Secret %s does not exist", key.Credentials)
	case err != nil:
		return access, cloud.Errorf(cloud.Unauthorised, "cannot read credentials Secret %s: %v", key.Credentials, err)
	case access.Secret == nil:
		// Nil would mean the controller's own identity.
		access.Secret = map[string][]byte{}
	}
	return access, nil
}
