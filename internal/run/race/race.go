// Package race tells a write that lost to another party's from one that failed.
package race

import apierrors "k8s.io/apimachinery/pkg/api/errors"

// Lost reports whether an error only says that the cache was behind. Its cause is on
// its way through the cache, and will bring another pass.
func Lost(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// Ignore returns nil for such an error, and any other as it is.
func Ignore(err error) error {
	if Lost(err) {
		return nil
	}
	return err
}
