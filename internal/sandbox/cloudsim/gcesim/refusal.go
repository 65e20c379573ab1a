package gcesim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const jsonType = "application/json; charset=UTF-8"

// A refusal is an error that is answered at once, without an operation.
type refusal struct {
	status  int
	Domain  string `json:"domain"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, reason, format string, args ...any) *refusal {
	return &refusal{status: status, Domain: "global", Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (r *refusal) write(w http.ResponseWriter) {
	type envelope struct {
		Code    int        `json:"code"`
		Message string     `json:"message"`
		Errors  []*refusal `json:"errors"`
	}
	writeJSON(w, r.status, map[string]envelope{"error": {r.status, r.Message, []*refusal{r}}})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func invalid(field, value, why string) *refusal {
	return refuse(http.StatusBadRequest, "invalid", "Invalid value for field '%s': '%s'. %s", field, value, why)
}

func notFound(path string) *refusal {
	return refuse(http.StatusNotFound, "notFound", "The resource '%s' was not found", path)
}

func alreadyExists(path string) *refusal {
	return refuse(http.StatusConflict, "alreadyExists", "The resource '%s' already exists", path)
}

func unauthenticated() *refusal {
	return refuse(http.StatusUnauthorized, "authError", "Request had invalid authentication credentials.")
}

// backendError carries a code that differs every time, as the real one does.
func backendError(now time.Time) *refusal {
	return refuse(http.StatusServiceUnavailable, "backendError",
		"Internal error. Please try again or contact Google Support. (Code: '%X')", now.UnixNano())
}

// rateLimited is a 403, not a 429.
func rateLimited(b cloudsim.Bucket, project string) *refusal {
	r := refuse(http.StatusForbidden, "rateLimitExceeded",
		"Quota exceeded for quota metric '%[1]s' and limit '%[1]s per minute' "+
			"of service 'compute.googleapis.com' for consumer 'project:%[2]s'.", b.Name, project)
	r.Domain = "usageLimits"
	return r
}
