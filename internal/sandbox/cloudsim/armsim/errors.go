package armsim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
)

type armError struct {
	Code    string     `json:"code"`
	Message string     `json:"message"`
	Target  string     `json:"target,omitempty"`
	Details []armError `json:"details,omitempty"`
}

func (e armError) reply(status int) *reply {
	return &reply{status: status, body: map[string]armError{"error": e}}
}

func fail(status int, code, format string, args ...any) *reply {
	return armError{Code: code, Message: fmt.Sprintf(format, args...)}.reply(status)
}

func invalidParameter(target, format string, args ...any) *reply {
	e := armError{Code: "InvalidParameter", Target: target, Message: fmt.Sprintf(format, args...)}
	return e.reply(http.StatusBadRequest)
}

func notFound(a address) *reply {
	return fail(http.StatusNotFound, "ResourceNotFound",
		"The Resource '%s/%s' under resource group '%s' was not found.", a.kind, a.name, a.group)
}

func invalidToken() *reply {
	return fail(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
}

// throttled returns a 429 in the resource provider's words. Compute's 429 has the same code as its quota
// errors.
func throttled(q *request) *reply {
	e := armError{Code: "TooManyRequests",
		Message: "The request is being throttled. Please try again after '1' seconds."}
	if strings.HasPrefix(q.kind, "Microsoft.Compute/") {
		e = armError{
			Code: "OperationNotAllowed",
			Message: "The server rejected the request because " +
				"too many requests have been received for this subscription.",
			Details: []armError{e},
		}
	}
	r := e.reply(http.StatusTooManyRequests)
	r.header = map[string]string{"Retry-After": "1"}
	return r
}

// decode reads a body with the SDK's own type. That type silently skips unknown keys, so decode encodes
// the value again and refuses the body if anything was dropped.
func decode[T any](body []byte) (T, *reply) {
	var value T
	var sent, understood any
	err := json.Unmarshal(body, &value)
	if err == nil {
		err = json.Unmarshal(body, &sent)
	}
	if err == nil {
		err = json.Unmarshal(encode(value), &understood)
	}
	if err != nil {
		return value, fail(http.StatusBadRequest, "InvalidRequestContent",
			"The request content was invalid and could not be deserialized: %v.", err)
	}
	if member := droppedPath(sent, understood); member != "" {
		return value, fail(http.StatusBadRequest, "BadRequest", "Could not find member '%s' on the object.",
			strings.Trim(member, "."))
	}
	return value, nil
}

// droppedPath returns the path of something in sent that understood lacks, or "".
func droppedPath(sent, understood any) string {
	switch sent := sent.(type) {
	case nil:
	case map[string]any:
		other, _ := understood.(map[string]any)
		for key, value := range sent {
			if path := droppedPath(value, other[key]); path != "" {
				return "." + key + path
			}
		}
	case []any:
		other, _ := understood.([]any)
		if len(other) != len(sent) {
			return "."
		}
		for n := range sent {
			if path := droppedPath(sent[n], other[n]); path != "" {
				return path
			}
		}
	default:
		if !reflect.DeepEqual(sent, understood) {
			return "."
		}
	}
	return ""
}

// encode marshals a value that came from the decoder or from this package.
func encode(value any) json.RawMessage {
	out, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return out
}

// decodeStored decodes what encode stored in the model. Data that other code put there decodes as the zero
// value.
func decodeStored[T any](stored json.RawMessage) T {
	var value T
	_ = json.Unmarshal(stored, &value)
	return value
}
