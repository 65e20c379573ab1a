// Package crash churns a fleet on three clouds while the real controller is
// killed, its replicas fail over and the API server restarts.
//
//	go test ./test/e2e -run SurvivesCrashes        # a small fleet, as in go test ./...
//	MUSTER_TEST_LONG=1 go test ./test/crash        # about 200 Machines, as in CI
//	go test ./test/crash -v -soak=20m -timeout=40m # about 300, and checks for growth
package crash
