package ec2sim

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// BenchmarkListAFleet is what one poll of 5,000 instances costs the sandbox.
func BenchmarkListAFleet(b *testing.B) {
	model := cloudsim.New(cloudsim.Config{}, "key")
	for n := range 5000 {
		if _, err := LaunchOriginal(model, Original{ClusterID: "c", Name: fmt.Sprint("worker-", n)}); err != nil {
			b.Fatal(err)
		}
	}
	r := region{model: model, account: awsAccount(cloudsim.DefaultAccount), name: "us-east-1",
		xmlCache: &cloudsim.EncodingCache[encodedInstance]{}}
	for b.Loop() {
		in := describeInput{search: search{MaxResults: new(1000),
			Filter: filters{{"tag:kubernetes.io/cluster/c", []string{"owned"}}}}}
		for more := true; more; more = in.NextToken != "" {
			page, refusal := r.describeInstances(in)
			if refusal != nil {
				b.Fatal(refusal)
			}
			ec2API.reply(httptest.NewRecorder(), "DescribeInstances", page)
			in.NextToken = page.NextToken
		}
	}
}
