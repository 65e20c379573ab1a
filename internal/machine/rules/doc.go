// Package rules decides one Machine's next step and its status. It is pure: what the controller has gathered goes in,
// and a Plan comes out. Package machine/controller does all reading and writing.
//
// Start with Decide in decide.go. One pass over a Machine has four steps:
//
//	parse.go                Parse decodes the Machine's spec and launch record, and query.go asks the inventory.
//	observe.go              The cloud's answer moves the launch record to its next stage.
//	living.go, deletion.go  An ordered list of rules runs, until one of them finds a reason to wait.
//	status.go               Every status field is derived from that wait and the same read of the cloud.
//	                        conditions.go writes the conditions among them.
//
// A decision has three sources of state. The launch record (package launchrecord) and the status are stored on the
// Machine. Memory is kept by the process, and may be lost at any time.
package rules
