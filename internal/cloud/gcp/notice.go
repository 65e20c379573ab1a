package gcp

import (
	"context"
	"fmt"
	"net/http"

	"github.com/muster/muster/internal/cloud"
)

func (provider) NoticeSources(service cloud.Metadata, _ string) cloud.NoticeSources {
	return cloud.NoticeSources{
		Termination: func(ctx context.Context) (string, error) { return preemptionNotice(ctx, service) },
	}
}

func preemptionNotice(ctx context.Context, service cloud.Metadata) (string, error) {
	preempted, err := service.Ask(ctx, http.MethodGet, "/computeMetadata/v1/instance/preempted", "Metadata-Flavor",
		"Google")
	switch {
	case err != nil || preempted == "FALSE":
		return "", err
	case preempted == "TRUE":
		return "Compute Engine has preempted this instance", nil
	}
	return "", fmt.Errorf("preempted is %.60q, not TRUE or FALSE", preempted)
}
