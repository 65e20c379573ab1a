// Package clusterapi tests mirroring and the hand-over against the real Cluster API:
// its core controller and webhooks, built from the module in tools, and its own and
// the AWS provider's CRDs. The provider itself is a stand-in, unless -aws-provider names its binary.
//
//	go test -tags clusterapi ./test/clusterapi
package clusterapi
