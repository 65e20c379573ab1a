// Package autoscaler tests Muster with the real cluster autoscaler, whose binary the flag -autoscaler names.
// Each story has a sandbox of its own, because an autoscaler sees every pod and Node of its cluster.
package autoscaler
