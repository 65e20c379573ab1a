package aws

import (
	"io"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// slowWriter is a transport that has not finished with the request's body when the answer comes.
type slowWriter struct{ body io.Reader }

func (s *slowWriter) RoundTrip(r *http.Request) (*http.Response, error) {
	s.body = r.Body
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestAQuickAnswerDoesNotBreakItsConnection(t *testing.T) {
	r, transport := newRig(t, ""), new(slowWriter)
	conn := connection{region: "us-east-1", client: &http.Client{Transport: transport}}
	_, err := ec2.NewFromConfig(conn.config(new(r.Env["AWS_ENDPOINT_URL"]),
		r.account.credentials)).DescribeInstances(t.Context(), nil)
	must(t, err)
	if _, err := io.Copy(io.Discard, transport.body); err != nil {
		t.Errorf("net/http would drop the connection, because its last look at the body gives %v", err)
	}
}
