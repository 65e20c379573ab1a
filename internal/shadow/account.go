package shadow

import (
	"context"
	"encoding/json"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
)

// ReadOnly returns a connector whose accounts can change nothing, whatever their credentials allow.
func ReadOnly(c inventory.Connector) inventory.Connector { return readOnlyConnector{c} }

type readOnlyConnector struct{ next inventory.Connector }

func (c readOnlyConnector) Connect(ctx context.Context, key cloud.AccountKey) (inventory.Connection, error) {
	connection, err := c.next.Connect(ctx, key)
	if err != nil {
		return inventory.Connection{}, err
	}
	connection.Account = readOnlyAccount{connection.Account}
	return connection, nil
}

// reads are the methods of a cloud.Account that change nothing.
type reads interface {
	List(ctx context.Context, s cloud.Search) ([]cloud.Instance, error)
	Lookup(ctx context.Context, refs []cloud.Ref) ([]cloud.Instance, error)
	Resolve(ctx context.Context, m cloud.Machine) (json.RawMessage, error)
	InstanceSize(ctx context.Context, m cloud.Machine) (cloud.InstanceSize, error)
}

// A readOnlyAccount has only an account's reads behind it. A method that is added to cloud.Account does not compile
// until it is listed as a read or refused here, and no optional interface, such as cloud.Batcher, shows through.
type readOnlyAccount struct{ reads }

var errReadOnly = cloud.Errorf(cloud.Blocked, "a shadow changes nothing in the cloud")

func (readOnlyAccount) Launch(context.Context, cloud.Request) (cloud.Instance, error) {
	return cloud.Instance{}, errReadOnly
}

func (readOnlyAccount) Sync(context.Context, cloud.Machine, cloud.Instance) error { return errReadOnly }

func (readOnlyAccount) Leave(context.Context, cloud.Machine, cloud.Instance, []string) error {
	return errReadOnly
}

func (readOnlyAccount) Terminate(context.Context, cloud.Instance) error { return errReadOnly }

func (readOnlyAccount) DeleteSideResources(context.Context, cloud.Machine) error { return errReadOnly }
