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
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// oneTwin answers every read with a Machine API set that has authority.
type oneTwin struct {
	client.Reader
	err error
}

func (r oneTwin) Get(_ context.Context, _ client.ObjectKey, o client.Object, _ ...client.GetOption) error {
	o.SetAnnotations(map[string]string{"muster.dev/mirrored-keys": "{}"})
	return r.err
}

func TestWhoMayEditAMirror(t *testing.T) {
	for name, c := range map[string]struct {
		user, group, subresource string
		err                      error
		refused, warned          bool
	}{
		"a person":               {user: "ann", refused: true},
		"a person, by scale":     {user: "ann", subresource: "scale", refused: true},
		"a person, of status":    {user: "ann", subresource: "status"},
		"Muster":                 {user: "muster"},
		"a controller's group":   {user: "core", group: "controllers"},
		"the garbage collector":  {user: "system:kube-controller-manager"},
		"the twin is unreadable": {user: "ann", err: errors.New("down"), warned: true},
	} {
		request := httptest.NewRequest(
			http.MethodPost,
			GuardPath,
			strings.NewReader(fmt.Sprintf(`{"request": {"uid": "1", "operation": "UPDATE",
			"namespace": "twins", "name": "a", "resource": {"group": "cluster.x-k8s.io", "resource": "machinesets"}, "subResource": %q,
			"userInfo": {"username": %q, "groups": [%q]}, "oldObject": {"spec": {"replicas": 1}}, "object": {"spec": {"replicas": 2}}}}`,
				c.subresource, c.user, c.group)),
		)
		request.Header.Set("Content-Type", "application/json")
		reply := httptest.NewRecorder()
		Guard{Reader: oneTwin{err: c.err}, Namespace: "ours", TwinNamespace: "twins",
			Exempt: []string{"muster", "controllers"}}.Handler().ServeHTTP(reply, request)
		var review admissionv1.AdmissionReview
		if err := json.Unmarshal(reply.Body.Bytes(), &review); err != nil {
			t.Fatal(err)
		}
		if got := review.Response; got.Allowed == c.refused || (got.Warnings != nil) != c.warned {
			t.Errorf("%s: got %s", name, reply.Body)
		}
	}
}
