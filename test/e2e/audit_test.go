package e2e

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestAuditFindsADuplicateAndOrphansAndChangesNothing(t *testing.T) {
	w := newWorld(t)
	controller := w.StartMuster()
	aws := w.Machine(cloudsim.AWS, "aws")
	w.running(aws, w.Machine(cloudsim.Azure, "azure"), w.Machine(cloudsim.GCP, "gcp"))
	controller.Stop()
	if findings := auditCloud(w); len(findings) > 0 {
		t.Fatalf("a healthy fleet draws %+v", findings)
	}

	// Each is a finding, and how its command must start and what it must name.
	duplicate := w.LaunchAsOriginal(cloudsim.AWS, aws.Name)
	want := map[string][2]string{"DuplicateInstance " + aws.Name: {"aws ec2 terminate-instances ", duplicate.ID}}
	for cloud, command := range map[cloudsim.Cloud]string{
		cloudsim.AWS: "aws ec2 terminate-instances ", cloudsim.Azure: "az vm delete ",
		cloudsim.GCP: "gcloud compute instances delete ",
	} {
		name := w.Name("lost-" + string(cloud))
		id := w.LaunchAsOriginal(cloud, name).ID
		if cloud != cloudsim.AWS {
			id = name
		}
		want["OrphanedInstance "+name] = [2]string{command, id}
	}
	before, versions := len(w.Calls()), auditVersions(w)

	for _, f := range auditCloud(w) {
		command, expected := want[f.Check+" "+f.Name]
		if !expected || !strings.HasPrefix(f.Command, command[0]) || !strings.Contains(f.Command, command[1]) {
			t.Errorf("got %+v, want a command like %q", f, command)
		}
		delete(want, f.Check+" "+f.Name)
	}
	if len(want) > 0 {
		t.Errorf("the audit missed %q", slices.Sorted(maps.Keys(want)))
	}
	calls := w.Calls()[before:]
	if len(calls) == 0 || slices.ContainsFunc(calls, func(c cloudsim.Call) bool { return c.Mutating }) {
		t.Errorf("want reads and nothing else, got %+v", calls)
	}
	if !slices.Equal(versions, auditVersions(w)) {
		t.Error("a Machine was written to")
	}
}

type auditFinding struct{ Check, Name, Command string }

// auditCloud runs the audit with the simulated clouds as its only endpoints. It
// leaves out Nodes without Machines, because tenants share Nodes.
func auditCloud(w world) []auditFinding {
	w.t.Helper()
	cmd := w.Command(w.t, "/bin/sh", "-c", `. "$0" && exec "$@"`, w.Dir.Env(), harness.Binary(w.t, "muster"),
		"audit", "--cloud", "--recheck=0", "-n", w.Namespace, "-o", "json")
	cmd.Stderr = w.t.Output()
	out, err := cmd.Output()
	var result struct {
		Findings        []auditFinding
		CloudIncomplete bool
	}
	if json.Unmarshal(out, &result) != nil || result.CloudIncomplete ||
		cmd.ProcessState.ExitCode() != min(len(result.Findings), 1) {
		w.t.Fatalf("%v\n%s", err, out)
	}
	return slices.DeleteFunc(result.Findings, func(f auditFinding) bool { return f.Check == "NodeWithoutMachine" })
}

func auditVersions(w world) (versions []string) {
	for _, m := range w.Machines() {
		versions = append(versions, m.ResourceVersion)
	}
	return versions
}
