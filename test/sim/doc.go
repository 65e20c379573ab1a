// Package sim is Muster's deterministic simulation. It runs the reconcilers and the
// inventory that ship against a modelled API server and the sandbox's cloud model,
// on a fake clock, and checks the six guarantees after every step.
//
// A run is a pure function of its script, a list of things that users and faults
// do. Scripts come from a seed (generate.go), from the search of one Machine's
// schedules (search.go), or from a story in a test. A failing script is shrunk and
// replayed with a trace. The files in testdata are the easiest way in.
// See docs/contributing/simulation.md.
//
// A feature joins by adding to four lists:
//
//	controllers  wiring.go      its reconciler and caches; it declares its own watches
//	invariants   invariant.go   what must always hold, and what must hold at rest
//	userMoves    generate.go    what its users do
//	faultMoves   generate.go    what goes wrong for it
//
// Its kinds are one apimodel.NewKind each. Its API calls are methods of process
// that go through effect, which is all it takes to expose them to every fault.
//
// Runs with Cluster API have a flavour, moves (mirror_generate.go) and invariants
// (mirror_invariant.go) of their own, so the others pay nothing for it.
package sim
