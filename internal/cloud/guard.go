package cloud

import (
	"log/slog"
	"runtime/debug"
)

// Guard runs a provider's code, and turns a panic into an Unknown error. An unexpected reply from a
// cloud therefore stops one Machine or account, and not the controller. Guard covers only the calling
// goroutine, so each goroutine that a provider starts needs its own Guard.
func Guard(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			slog.Error("A cloud call crashed", "cause", p, "stack", string(debug.Stack()))
			err = Errorf(Unknown, "a bug in Muster, whose stack is in its log: %v", p)
		}
	}()
	return call()
}

// Guarded is Guard for a call that also returns a value.
func Guarded[T any](call func() (T, error)) (value T, err error) {
	err = Guard(func() (err error) {
		value, err = call()
		return err
	})
	return value, err
}
