package termination

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A Source asks a cloud once. It returns the notice in words, or "" if there is none.
// Only a reply that it understands is a notice, for a notice costs the Machine.
type Source func(context.Context) (string, error)

// NewSource returns the Source for aws, azure or gcp, whose metadata service is at
// endpoint. It is not safe for concurrent use.
func NewSource(cloud, endpoint, node string) (Source, error) {
	m, err := newMetadata(endpoint)
	if err != nil {
		return nil, err
	}
	switch cloud {
	case "aws":
		return (&ec2{metadata: m}).notice, nil
	case "azure":
		return azure{m, node}.notice, nil
	case "gcp":
		return gce{m}.notice, nil
	}
	return nil, fmt.Errorf("the cloud %q is not aws, azure or gcp", cloud)
}

// NewEarlySource returns the Source of the cloud's warning that an instance is at
// risk, or nil for a cloud that gives none before its notice.
func NewEarlySource(cloud, endpoint string) (Source, error) {
	m, err := newMetadata(endpoint)
	if err != nil || cloud != "aws" {
		return nil, err
	}
	return (&ec2{metadata: m}).recommendation, nil
}

func refusedWith(err error, status int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.status == status
}

// ec2 speaks IMDSv2, which works whether or not the instance requires it.
type ec2 struct {
	metadata
	token string
}

// item reads a piece of metadata that is absent until something happens.
func (e *ec2) item(ctx context.Context, path string) (text string, present bool, err error) {
	read := func() (string, error) {
		return e.ask(ctx, http.MethodGet, "/latest/meta-data/"+path, "X-aws-ec2-metadata-token", e.token)
	}
	if e.token != "" {
		text, err = read()
	}
	if e.token == "" || refusedWith(err, http.StatusUnauthorized) {
		if e.token, err = e.ask(ctx, http.MethodPut, "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds",
			"21600"); err != nil {
			return "", false, fmt.Errorf("get an IMDSv2 token: %w", err)
		}
		text, err = read()
	}
	if refusedWith(err, http.StatusNotFound) {
		return "", false, nil
	}
	return text, err == nil, err
}

func (e *ec2) notice(ctx context.Context) (string, error) {
	when, present, err := e.item(ctx, "spot/termination-time")
	if !present {
		return "", err
	}
	if _, err := time.Parse(time.RFC3339, when); err != nil {
		return "", fmt.Errorf("the termination time %.60q is not a time", when)
	}
	return "EC2 reclaims this spot instance at " + when, nil
}

func (e *ec2) recommendation(ctx context.Context) (string, error) {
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

type azure struct {
	metadata
	node string
}

func (a azure) get(ctx context.Context, path string) (string, error) {
	return a.ask(ctx, http.MethodGet, path, "Metadata", "true")
}

func (a azure) notice(ctx context.Context) (string, error) {
	body, err := a.get(ctx, "/metadata/scheduledevents?api-version=2024-07-09")
	if refusedWith(err, http.StatusBadRequest) {
		// The newer version adds rebalance recommendations, and not every host has it.
		body, err = a.get(ctx, "/metadata/scheduledevents?api-version=2020-07-01")
	}
	if err != nil {
		return "", err
	}
	var scheduled struct {
		Events []struct {
			EventType, NotBefore string
			Resources            []string
		}
	}
	if err := json.Unmarshal([]byte(body), &scheduled); err != nil {
		return "", fmt.Errorf("decode the scheduled events: %w", err)
	}
	for _, e := range scheduled.Events {
		if e.EventType != "Preempt" && e.EventType != "SpotRebalanceRecommendation" {
			continue
		}
		ours, err := a.isAmong(ctx, e.Resources)
		if err != nil {
			return "", err
		}
		if ours {
			return fmt.Sprintf("Azure has scheduled %s for this spot VM, not before %s", e.EventType,
				cmp.Or(e.NotBefore, "now")), nil
		}
	}
	return "", nil
}

// isAmong tells this VM's events from its neighbours', which Azure also delivers.
func (a azure) isAmong(ctx context.Context, resources []string) (bool, error) {
	has := func(name string) bool {
		return slices.ContainsFunc(resources, func(r string) bool { return strings.EqualFold(r, name) })
	}
	if len(resources) == 0 || has(a.node) {
		return true, nil
	}
	vm, err := a.get(ctx, "/metadata/instance/compute/name?api-version=2021-02-01&format=text")
	return err == nil && has(vm), err
}

type gce struct{ metadata }

func (g gce) notice(ctx context.Context) (string, error) {
	preempted, err := g.ask(ctx, http.MethodGet, "/computeMetadata/v1/instance/preempted", "Metadata-Flavor", "Google")
	switch {
	case err != nil || preempted == "FALSE":
		return "", err
	case preempted == "TRUE":
		return "Compute Engine has preempted this instance", nil
	}
	return "", fmt.Errorf("preempted is %.60q, not TRUE or FALSE", preempted)
}
