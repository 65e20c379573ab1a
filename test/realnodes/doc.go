// Package realnodes runs Muster as pods on a real kubeadm cluster, in which the simulated cloud boots a real host
// for each instance. Start with stories_test.go, then cluster_test.go and host_test.go.
//
// A host is containerd and a kubelet in namespaces of their own. Four kinds of process run the test binary:
//
//	the test          what go test starts. It only starts the keeper, and passes on the result
//	  the keeper      makes the run's cgroups, and removes them however the test ends
//	    the island    runs the test's body and the cloud, in namespaces with no route out. Its files are in memory
//	      each host   mounts its disk, and then becomes testdata/host/etc/rc
//
// The island is PID 1 of its namespace, so every host ends with it. See docs/contributing/testing.md.
package realnodes
