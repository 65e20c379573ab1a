package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/muster/muster/internal/cloud"
)

type infrastructure struct{ err error }

func (i infrastructure) Platform(context.Context) (cloud.Platform, error) {
	return cloud.Platform{InfrastructureName: "prod"}, i.err
}

func (infrastructure) Secret(context.Context, cloud.SecretRef) (map[string][]byte, error) {
	return nil, nil
}

func TestAnswers(t *testing.T) {
	const mutating, validating = "/mutate-machine-openshift-io-v1beta1-machine", "/validate-machine-openshift-io-v1beta1-machine"
	for name, c := range map[string]struct {
		path, operation, namespace string
		err                        error
		empty                      bool
		refused, patched, warned   bool
	}{
		"a new Machine is defaulted":   {path: mutating, operation: "CREATE", namespace: "ours", patched: true},
		"an update is not":             {path: mutating, operation: "UPDATE", namespace: "ours"},
		"a set gets no label":          {path: mutating + "set", operation: "CREATE", namespace: "ours"},
		"an empty Machine":             {path: validating, operation: "CREATE", namespace: "ours", empty: true, refused: true},
		"an empty set":                 {path: validating + "set", operation: "CREATE", namespace: "ours", empty: true, refused: true},
		"a deletion":                   {path: validating, empty: true, operation: "DELETE", namespace: "ours"},
		"another namespace":            {path: validating, empty: true, operation: "CREATE", namespace: "theirs"},
		"Infrastructure is unreadable": {path: validating, empty: true, operation: "CREATE", namespace: "ours", err: errors.New("down"), warned: true},
	} {
		t.Run(name, func(t *testing.T) {
			spec := `{"providerSpec": {"value": {}}}`
			if c.empty {
				spec = `{}`
			} else if strings.HasSuffix(c.path, "set") {
				spec = `{"template": {"spec": ` + spec + `}}`
			}
			request := httptest.NewRequest(http.MethodPost, c.path, strings.NewReader(fmt.Sprintf(
				`{"request": {"uid": "1", "operation": %q, "namespace": %q, "object": {"spec": %s}}}`,
				c.operation,
				c.namespace,
				spec,
			)))
			request.Header.Set("Content-Type", "application/json")
			reply := httptest.NewRecorder()
			Webhooks{API: infrastructure{c.err}, Namespace: "ours"}.Handlers()[c.path].ServeHTTP(reply, request)
			var review admissionv1.AdmissionReview
			if err := json.Unmarshal(reply.Body.Bytes(), &review); err != nil {
				t.Fatal(err)
			}
			got := review.Response
			if got.Allowed == c.refused || (got.Patch != nil) != c.patched || (got.Warnings != nil) != c.warned ||
				c.refused && got.Result.Code != http.StatusForbidden {
				t.Errorf("got %s", reply.Body)
			}
		})
	}
}
