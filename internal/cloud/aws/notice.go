package aws

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/muster/muster/internal/cloud"
)

func (provider) NoticeSources(service cloud.Metadata, _ string) cloud.NoticeSources {
	return cloud.NoticeSources{
		Termination: (&instanceMetadata{Metadata: service}).notice,
		Rebalance:   (&instanceMetadata{Metadata: service}).recommendation,
	}
}

// instanceMetadata speaks IMDSv2, which works whether or not the instance requires it.
type instanceMetadata struct {
	cloud.Metadata
	token string
}

// item reads a metadata item that exists only after some event.
func (e *instanceMetadata) item(ctx context.Context, path string) (text string, present bool, err error) {
	read := func() (string, error) {
		return e.Ask(ctx, http.MethodGet, "/latest/meta-data/"+path, "X-aws-ec2-metadata-token", e.token)
	}
	if e.token != "" {
		text, err = read()
	}
	if e.token == "" || cloud.MetadataRefused(err, http.StatusUnauthorized) {
		e.token, err = e.Ask(ctx, http.MethodPut, "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds", "21600")
		if err != nil {
			return "", false, fmt.Errorf("get an IMDSv2 token: %w", err)
		}
		text, err = read()
	}
	if cloud.MetadataRefused(err, http.StatusNotFound) {
		return "", false, nil
	}
	return text, err == nil, err
}

func (e *instanceMetadata) notice(ctx context.Context) (string, error) {
	when, present, err := e.item(ctx, "spot/termination-time")
	if !present {
		return "", err
	}
	if _, err := time.Parse(time.RFC3339, when); err != nil {
		return "", fmt.Errorf("the termination time %.60q is not a time", when)
	}
	return "EC2 reclaims this spot instance at " + when, nil
}

func (e *instanceMetadata) recommendation(ctx context.Context) (string, error) {
	body, present, err := e.item(ctx, "events/recommendations/rebalance")
	if !present {
		return "", err
	}
	var event struct{ NoticeTime time.Time }
	if json.Unmarshal([]byte(body), &event) != nil || event.NoticeTime.IsZero() {
		return "", fmt.Errorf("the rebalance recommendation %.60q has no noticeTime", body)
	}
	return "EC2 has seen a raised risk of interruption for this spot instance since " +
		event.NoticeTime.Format(time.RFC3339), nil
}
