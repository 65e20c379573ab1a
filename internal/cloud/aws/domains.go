package aws

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/muster/muster/internal/cloud"
)

const (
	domainTTL     = 10 * time.Minute
	domainRetry   = 30 * time.Second
	domainTimeout = 5 * time.Second
	// maxDomainFailures is how many reads of instances may fail because a VPC's domains cannot be read.
	maxDomainFailures = 2
)

// A domainCache keeps the DHCP domain names of each VPC.
type domainCache struct {
	mu   sync.Mutex
	vpcs map[string]domainEntry
}

type domainEntry struct {
	names []string
	// due is when to read the names again. It is zero until a read succeeds or is given up on.
	due      time.Time
	failures int
}

// loadDomains returns a VPC's domain names. If a read fails, it returns the names of the last good read.
//
// After a restart there are no earlier names, and going on without any would remove addresses from
// Machines only to put them back later. So the error is returned then, but at most maxDomainFailures
// times, and never if the cause is a missing permission.
func (a *account) loadDomains(ctx context.Context, vpc string) ([]string, error) {
	b := &a.domains
	b.mu.Lock()
	entry := b.vpcs[vpc]
	b.mu.Unlock()
	if vpc == "" || a.now().Before(entry.due) {
		return entry.names, nil
	}
	names, err := a.readDomains(ctx, vpc)

	b.mu.Lock()
	defer b.mu.Unlock()
	entry = b.vpcs[vpc]
	switch {
	case err == nil:
		entry = domainEntry{names: names, due: a.now().Add(domainTTL)}
	case entry.due.IsZero() && entry.failures < maxDomainFailures && !denied(err):
		entry.failures++
	default:
		entry.due = a.now().Add(domainRetry)
		err = nil
	}
	if b.vpcs == nil {
		b.vpcs = map[string]domainEntry{}
	}
	b.vpcs[vpc] = entry
	return entry.names, err
}

func (a *account) readDomains(ctx context.Context, vpc string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, domainTimeout)
	defer cancel()
	vpcs, err := call(ctx, a, a.ec2.DescribeVpcs, &ec2.DescribeVpcsInput{VpcIds: []string{vpc}})
	if err != nil {
		return nil, err
	}
	if len(vpcs.Vpcs) == 0 {
		return nil, cloud.Errorf(cloud.Blocked, "DescribeVpcs: the answer does not show %s", vpc)
	}
	// A VPC without options has the set "default", which cannot be described.
	set := value(vpcs.Vpcs[0].DhcpOptionsId)
	if set == "" || set == "default" {
		return nil, nil
	}
	options, err := call(ctx, a, a.ec2.DescribeDhcpOptions,
		&ec2.DescribeDhcpOptionsInput{DhcpOptionsIds: []string{set}})
	if err != nil {
		return nil, err
	}
	if len(options.DhcpOptions) == 0 {
		return nil, cloud.Errorf(cloud.Blocked, "DescribeDhcpOptions: the answer does not show %s", set)
	}
	var names []string
	for _, option := range options.DhcpOptions[0].DhcpConfigurations {
		for _, v := range option.Values {
			if value(option.Key) == "domain-name" {
				names = append(names, strings.Fields(value(v.Value))...)
			}
		}
	}
	return names, nil
}
