package termination

import (
	"fmt"

	"github.com/muster/muster/internal/cloud"
)

// Sources returns the functions that ask the named cloud's metadata service, at endpoint, for notices.
func Sources(providers cloud.Providers, name, endpoint, node string) (cloud.NoticeSources, error) {
	service, err := cloud.NewMetadata(endpoint)
	if err != nil {
		return cloud.NoticeSources{}, err
	}
	notifier, ok := providers.Named(name).(cloud.Notifier)
	if !ok {
		return cloud.NoticeSources{}, fmt.Errorf("the cloud %q is not %s", name, providers.Names())
	}
	return notifier.NoticeSources(service, node), nil
}
