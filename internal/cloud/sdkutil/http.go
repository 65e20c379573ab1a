package sdkutil

import (
	"net/http"
	"os"

	"github.com/muster/muster/internal/cloud"
)

// HTTPClient returns a client that also trusts the platform's certificates, and
// those in the file that the variable names.
func HTTPClient(platform cloud.Platform, getenv cloud.Getenv, variable string) (*http.Client, error) {
	var bundle []byte
	if file := getenv(variable); file != "" {
		var err error
		if bundle, err = os.ReadFile(file); err != nil {
			return nil, cloud.Errorf(cloud.Unauthorised, "%s: %v", variable, err)
		}
	}
	client, err := cloud.NewHTTPClient(platform.CABundle, bundle)
	if err == nil && getenv(LoopbackOnlyVariable) == "true" {
		confine(client.Transport.(*http.Transport))
	}
	return client, err
}
