// Package upgrade opens what an earlier version of Muster stored, and shows that nothing
// is replaced, launched again or lost.
//
// Each file in testdata is a sandbox's directory, named for the commit whose programs wrote
// it. Each story has a namespace in it, whose controller was killed at the moment that the
// story names. The files hold etcd, the clouds and the sandbox's own state, unedited. They
// leave out the logs and kubeconfigs, which name paths, and the CA, which would expire: a
// sandbox makes those anew. It also moves to other ports when the stored ones are taken.
//
// The stored times only grow older, so no story may depend on how long ago it was written.
//
// To write a file, build that commit's programs and name the directory after it:
//
//	git worktree add ../old COMMIT
//	go -C ../old build -o COMMIT/ ./cmd/...
//	go test ./test/upgrade -write-with "$PWD/../old/COMMIT"
package upgrade
