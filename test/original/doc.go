// Package original tests adoption against the original's real controllers and webhooks, on simulated AWS. The flag
// -original names the folder of their binaries. They keep their real Leases, so each story takes many minutes.
package original
