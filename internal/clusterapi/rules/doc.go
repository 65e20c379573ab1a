// Package rules keeps each Machine and MachineSet in step with its twin in Cluster API, and
// hands authority from one to the other. Start with machineRules in machine.go.
//
// A Machine API object and the Cluster API object of the same name are a pair. The side with
// authority is the source, and the other side is its mirror. The code always looks from the
// Machine API, so "twin" is the Cluster API side, whichever of the two is the mirror. A Machine's
// twin has two parts, each with its own controller: the Cluster API Machine and its InfraMachine.
//
// Everything here is pure: one observed pair goes in, and the next few writes come out. The
// rules run in order, and the first that has something to write ends the pass. Each write is
// conditional on the version that was observed, so a pass may stop anywhere and the next pass
// starts afresh.
//
// The caller must apply only plans that were made from uncached reads, and must read the Cluster
// API objects before the Machine API object. The comment on recordVersionOnParts explains why.
package rules
