package v1alpha1

import (
	"time"

	"github.com/prometheus/common/model"
)

// Duration is a length of time in days, hours, minutes and seconds, such as 30d or 1h30m.
//
// +kubebuilder:validation:MinLength=2
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$`
type Duration string

// Value returns the length of time. It is zero for an empty Duration, and for text that the schema refuses.
func (d Duration) Value() time.Duration {
	parsed, _ := model.ParseDuration(string(d))
	return time.Duration(parsed)
}
