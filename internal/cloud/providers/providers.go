// Package providers lists the clouds that Muster serves. A new cloud adds one line to All.
package providers

import (
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/aws"
	"github.com/muster/muster/internal/cloud/azure"
	"github.com/muster/muster/internal/cloud/gcp"
)

// All returns every provider.
func All(getenv cloud.Getenv) cloud.Providers {
	return cloud.Providers{
		aws.New(getenv),
		azure.New(getenv),
		gcp.New(getenv),
	}
}
