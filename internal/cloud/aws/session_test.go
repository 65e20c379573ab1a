package aws

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cloud"
)

func TestAReplyOfSTSWithoutASessionIsAnError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<AssumeRoleResponse><AssumeRoleResult></AssumeRoleResult></AssumeRoleResponse>`)
	}))
	defer server.Close()
	env := map[string]string{"AWS_ENDPOINT_URL": server.URL, "AWS_EC2_METADATA_DISABLED": "true"}
	const profile = "[default]\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = default\naws_access_key_id = a\naws_secret_access_key = b\n"
	connected, err := New(func(name string) string { return env[name] }).Connect(t.Context(),
		cloud.Access{Scope: "us-east-1", Secret: map[string][]byte{"credentials": []byte(profile)}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := connected.(*account).credentials.Retrieve(t.Context()); err == nil ||
		!strings.Contains(err.Error(), "without a whole session") {
		t.Errorf("got %v", err)
	}
}
