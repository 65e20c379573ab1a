package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// TestGolden plays the commented scripts in testdata, and compares what happens with what they
// record. After a change of behaviour, run it with -rewrite, and review the difference.
// Every invariant applies at every step, and -rewrite cannot record a broken one.
//
//	start cloud=aws|azure|gcp           begin, with one controller and an empty cluster
//	create machine=M [cluster-api]      a user creates a Machine, for Muster or for Cluster API
//	delete machine=M                    a user deletes it
//	edit-state machine=M                a user overwrites its instance-state annotation
//	terminate|stop|restart machine=M    somebody does that to its instance, in the cloud's console
//	lag-reads by=D for=D                the cloud's reads show an earlier state
//	empty-reads for=D                   the cloud's reads succeed, and show nothing
//	lose-reply after=REQUEST            the next launch or write gets no answer
//	crash after=REQUEST                 the controller is killed just after its next launch or write
//	wait for=D                          let time pass, and print what happens
//	show                                print the Machines, and the cloud's instances
//	finish                              come to rest, delete everything, and require that nothing is left
func TestGolden(t *testing.T) {
	t.Parallel()
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var g golden
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			out := g.do(command{t, d})
			if v := g.violation; v != nil {
				d.Fatalf(t, "%v\n%s", v, g.shortTrace())
			}
			return out
		})
		if !g.finished {
			t.Error("the script does not end with finish")
		}
		g.close()
	})
}

// golden is the world of one script.
type golden struct {
	*world
	finished bool
}

func (g *golden) do(c command) string {
	switch c.Cmd {
	case "start":
		g.world = newWorld(script{flavour: choose(c, "cloud",
			map[string]*flavour{"aws": aws, "azure": azure, "gcp": gcp})})
		g.tracing = true
		g.startProcess()
	case "wait":
		g.trace = nil
		g.runFor(c.duration("for"))
		return cmp.Or(strings.Join(g.trace, "\n"), "nothing happens")
	case "show":
		return g.show()
	case "finish":
		g.finish()
		g.finished = true
		return fmt.Sprintf("nothing is left; instances ever launched: %d", len(g.cloud.ledger()))
	case "lose-reply":
		g.traps = append(g.traps, after(c.request(), g.now, loseReply))
	case "crash":
		g.traps = append(g.traps, after(c.request(), g.now, crash(time.Second)))
	default:
		g.take(c.action())
	}
	return ""
}

func (g *golden) show() string {
	var lines []string
	for _, m := range g.api.Machines.Items {
		ready := conditionOf(m, conditions.Ready)
		lines = append(lines, fmt.Sprintf("Machine %s: phase=%s state=%s Ready=%s %s",
			m.Name, phaseOf(m), m.Annotations[mapi.StateAnnotation], ready.Status, ready.Reason))
		if ready.Message != "" {
			lines = append(lines, "  "+ready.Message)
		}
	}
	for i := range slices.Values(g.cloud.ledger()) {
		lines = append(lines, fmt.Sprintf("instance %s: %s", i.ID, g.cloud.state(&i)))
	}
	return strings.Join(lines, "\n")
}

// A command is one line of a script.
type command struct {
	t *testing.T
	*datadriven.TestData
}

func (c command) action() action {
	switch c.Cmd {
	case "create":
		if c.HasArg("cluster-api") {
			return createForClusterAPI(c.text("machine"))
		}
		return create(c.text("machine"))
	case "delete":
		return deleteMachine(c.text("machine"))
	case "edit-state":
		return forgeState(c.text("machine"))
	case "terminate":
		return inConsole(terminateInstance, c.text("machine"))
	case "stop":
		return inConsole(stopInstance, c.text("machine"))
	case "restart":
		return inConsole(startInstance, c.text("machine"))
	case "lag-reads":
		return lagReads(cloudsim.Lag, c.duration("by"), c.duration("for"))
	case "empty-reads":
		return emptyReads(c.duration("for"))
	}
	c.Fatalf(c.t, "unknown command %s", c.Cmd)
	return action{}
}

func (c command) text(key string) (value string) {
	c.ScanArgs(c.t, key, &value)
	return value
}

func (c command) duration(key string) time.Duration {
	d, err := time.ParseDuration(c.text(key))
	if err != nil {
		c.Fatalf(c.t, "%s: %v", key, err)
	}
	return d
}

func (c command) request() op {
	return choose(c, "after", map[string]op{"launch": opLaunch, "write": opPatch})
}

func choose[T any](c command, key string, choices map[string]T) T {
	choice, ok := choices[c.text(key)]
	if !ok {
		c.Fatalf(c.t, "unknown %s %q", key, c.text(key))
	}
	return choice
}
