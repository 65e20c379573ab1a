package cloud

import (
	"errors"
	"fmt"
	"time"
)

// Class says what an error means for the caller. Classes are stored in launch
// intents and appear as condition reasons, so they never change.
type Class string

// The classes of error.
const (
	// Invalid is a spec that can never work. It alone fails a Machine.
	Invalid Class = "InvalidConfiguration"
	// NoCapacity is a shortage in the cloud: another type, zone or market may do.
	NoCapacity Class = "InsufficientCapacity"
	// Quota is a limit on the account.
	Quota Class = "QuotaExceeded"
	// Throttled is a request turned away for its rate, by the cloud or by our own pacing.
	Throttled Class = "Throttled"
	// Unauthorised is a missing, malformed or rejected credential, or a missing permission.
	Unauthorised Class = "Unauthorised"
	// Blocked is any other definite refusal that can pass: a filter that matches
	// nothing yet, a name in use, a resource still busy, a connection never made.
	Blocked Class = "Blocked"
	// NoSuchInstance answers the termination of a Missed instance that the cloud does not
	// have, or has terminated already.
	NoSuchInstance Class = "NoSuchInstance"
	// Unknown is a change that may have landed or may yet land. It includes the
	// answers that mean "look it up", such as a token that was used before.
	Unknown Class = "OutcomeUnknown"
)

// Error is a classified failure.
type Error struct {
	Class Class `json:"class"`
	// Message is shown in conditions. It names the field or call and the cloud's
	// code. It holds no secret, and nothing that differs between two identical
	// failures, such as a request ID: that would rewrite the Machine each time.
	Message string `json:"message"`
	// RetryAfter is the wait that the cloud asked for, if any.
	RetryAfter time.Duration `json:"-"`
	// Queued says that Muster's own pacing turned the call away, for its queue was full.
	Queued bool `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error of the given class.
func Errorf(class Class, format string, args ...any) *Error {
	return &Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// InvalidField returns an Invalid error for a path below providerSpec.value.
func InvalidField(path, format string, args ...any) *Error {
	return Errorf(Invalid, "providerSpec.value.%s: %s", path, fmt.Sprintf(format, args...))
}

// Classify returns err as an *Error, and nil for nil. An error that nobody
// classified is Unknown, the class from which nothing may be concluded.
func Classify(err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{Class: e.Class, Message: err.Error(), RetryAfter: e.RetryAfter, Queued: e.Queued}
	}
	return &Error{Class: Unknown, Message: err.Error()}
}
