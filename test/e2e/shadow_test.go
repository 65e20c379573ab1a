package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

func TestAShadowReportsWhatTheOriginalMissesAndChangesNothing(t *testing.T) {
	w := newPrivateWorld(t, "--audit")
	w.makeRolesReadOnly()
	set := w.MachineSet(cloudsim.AWS, "set", 2)
	w.Create(set, w.healthCheck("check", time.Hour))
	dead := mapi.NewMachine(set)
	dead.Name = w.Name("dead")
	stale, doubled := w.Machine(cloudsim.GCP, "stale"), w.Machine(cloudsim.AWS, "doubled")
	deadInstance, staleInstance := w.runAsOriginal(cloudsim.AWS, dead), w.runAsOriginal(cloudsim.GCP, stale)
	w.runAsOriginal(cloudsim.Azure, w.Machine(cloudsim.Azure, "healthy"))
	w.runAsOriginal(cloudsim.AWS, doubled)
	duplicate, orphan := w.LaunchStray(cloudsim.AWS, doubled.Name), w.LaunchStray(cloudsim.AWS, w.Name("orphan"))
	versions := w.versions()

	shadow := w.startReplica("--shadow", "--shadow-grace=1s", "--orphan-interval=200ms", "--orphan-grace=1ms")
	shadow.awaitMetrics("muster_shadow 1", "muster_leader 0", actions("adopt", 4))
	w.Act(control.Terminate, deadInstance)
	w.Act(control.Stop, staleInstance)
	shadow.awaitMetrics(
		disagreements("dead", 1), disagreements("state", 1), disagreements("duplicate", 1), disagreements("orphan", 1),
		disagreements("phase", 0), disagreements("missing", 0), actions("fail", 1), actions("launch", 0),
		actions("update-node", 0),
		// The health check sees the Machine as Muster would have it, and the set lacks a Machine.
		actions("delete-machine", 1), actions("create-machine", 1),
		// The sandbox's template has tags that the original's instance lacks.
		actions("retag", 1),
		`muster_inventory_age_seconds{`, `muster_cloud_calls_total{class="Success",operation="List",provider="aws"}`,
	)
	if page, _ := fetchPage(shadow.metrics); strings.Contains(page, "mapi_") || strings.Contains(page, "takeover") {
		t.Errorf("the shadow exports series that are not its own:\n%s", page)
	}
	if after := w.versions(); !maps.Equal(versions, after) {
		t.Errorf("the objects were %v, and are %v", versions, after)
	}

	// The original's periodic write of the status must not make the shadow start again.
	w.UpdateStatus(dead, func() { dead.Status.LastUpdated = new(metav1.Now()) })
	w.awaitReads()
	w.UpdateStatus(dead, func() { dead.Status.Phase = new(machinev1.PhaseFailed) })
	w.showAsOriginal(cloudsim.GCP, stale, staleInstance, wordsOf[cloudsim.GCP].stopped)
	w.Act(control.Terminate, duplicate)
	w.Act(control.Terminate, orphan)
	shadow.awaitMetrics(disagreements("dead", 0), disagreements("state", 0), disagreements("duplicate", 0),
		disagreements("orphan", 0), actions("fail", 0), actions("delete-machine", 1))
	shadow.Stop()

	for kind, name := range map[string]string{"dead": dead.Name, "duplicate": duplicate.ID, "orphan": orphan.ID} {
		for _, message := range []string{`Disagreement`, `"Disagreement ended"`} {
			line := regexp.MustCompile(`msg=` + message + ` .*kind=` + kind + ` .*` + name)
			if n := len(line.FindAllString(shadow.Log(), -1)); n != 1 {
				t.Errorf("%d lines of the log match %s, want 1", n, line)
			}
		}
	}
	if strings.Contains(shadow.Log(), "level=ERROR") || strings.Contains(shadow.Log(), "Adopted instance") {
		t.Error("the log has an error, or tells of a change")
	}
	w.requireOnlyCloudReads()
	w.requireOnlyAuditedReads()
}

func TestAShadowFollowsTheOriginalQuietly(t *testing.T) {
	w := newWorld(t)
	// Only the shadow itself keeps an administrator from writing.
	shadow := w.startReplica(w.AsAdministrator(), "--shadow")
	shadow.awaitMetrics("muster_shadow 1")
	m := w.Machine(cloudsim.Azure, "a")
	instance := w.runAsOriginal(cloudsim.Azure, m)
	shadow.awaitMetrics(actions("adopt", 1))

	w.Delete(m)
	w.Get(m)
	deleted := m.ResourceVersion
	w.awaitReads()
	if w.Get(m); m.ResourceVersion != deleted || w.cordoned(m) {
		t.Error("the shadow has begun to delete the Machine")
	}
	w.Act(control.Terminate, instance)
	w.Update(m, func() { m.Finalizers = nil })
	w.Eventually("the shadow to forget the Machine", func() error {
		page, err := fetchPage(shadow.metrics)
		if strings.Contains(page, "muster_inventory_age_seconds{") || !strings.Contains(page, actions("adopt", 0)) {
			return fmt.Errorf("it shows\n%s", page)
		}
		return err
	})
	if log := shadow.Log(); strings.Contains(log, "Disagreement") || strings.Count(log, "Would act") != 1 {
		t.Errorf("want the adoption and nothing else, got\n%s", log)
	}
	w.requireOnlyCloudReads()
}

func TestAShadowDoesNotSpinOnWhatItWithholds(t *testing.T) {
	w := newWorld(t)
	m := w.Machine(cloudsim.AWS, "a")
	w.runAsOriginal(cloudsim.AWS, m)
	// The set and the Node each need a change that a shadow never makes.
	w.Update(m, func() { m.Spec.Labels["example.com/new"] = "" })
	w.Create(w.MachineSet(cloudsim.AWS, "set", 1))
	shadow := w.startReplica("--shadow", "--shadow-grace=1ms")
	shadow.awaitMetrics(actions("update-node", 1), actions("create-machine", 1), actions("retag", 1))
	passes := func() (n int) {
		page, err := fetchPage(shadow.metrics)
		w.must(err)
		counts := regexp.MustCompile(`(?m)^controller_runtime_reconcile_total\{controller="machine(?:set)?",.* (\d+)$`)
		for _, match := range counts.FindAllStringSubmatch(page, -1) {
			count, _ := strconv.Atoi(match[1])
			n += count
		}
		return n
	}
	before := passes()
	w.awaitReads()
	if after := passes(); before == 0 || after > before+5 {
		t.Errorf("the passes went from %d to %d while nothing changed", before, after)
	}
}

func TestAShadowShowsCredentialsThatNeverWorked(t *testing.T) {
	w := newWorld(t)
	w.runAsOriginal(cloudsim.AWS, w.Machine(cloudsim.AWS, "a"))
	w.Inject(cloudsim.Fault{Kind: cloudsim.Revoked})
	shadow := w.startReplica("--shadow", "--shadow-grace=1ms")
	shadow.awaitMetrics(`muster_inventory_age_seconds{`, `muster_cloud_calls_total{class="Unauthorised"`)
	shadow.awaitLog("Cannot read the cloud")
	shadow.awaitMetrics(disagreements("dead", 0), disagreements("missing", 0), disagreements("state", 0))
	w.ClearFaults()
	shadow.awaitMetrics(actions("adopt", 1))
	if n := strings.Count(shadow.Log(), "Cannot read the cloud"); n != 1 {
		t.Errorf("the log tells of the outage %d times, want 1", n)
	}
}

func TestNothingIsForecastBesideAMusterThatLeads(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	w.Create(w.MachineSet(cloudsim.AWS, "set", 2), w.healthCheck("check", time.Hour))
	w.running(w.Machine(cloudsim.Azure, "azure"), w.Machine(cloudsim.GCP, "gcp"))
	w.Eventually("the forecast to be empty", func() error {
		cmd := w.Command(t, "/bin/sh", "-c", `. "$0" && exec "$@"`, w.Dir.Env(), harness.Binary(t, "muster"),
			"preflight", "-n", w.Namespace, "-o", "json")
		out, err := cmd.Output()
		var report struct{ Actions []json.RawMessage }
		if json.Unmarshal(out, &report) != nil || report.Actions == nil || len(report.Actions) > 0 {
			return fmt.Errorf("preflight printed %s: %w", out, err)
		}
		return nil
	})
}

func actions(verb string, n int) string {
	return fmt.Sprintf("muster_shadow_actions{verb=%q} %d\n", verb, n)
}

func disagreements(kind string, n int) string {
	return fmt.Sprintf("muster_shadow_disagreements{kind=%q} %d\n", kind, n)
}

// runAsOriginal creates a Machine, and takes it to the phase Running by the original's steps.
func (w world) runAsOriginal(cloud cloudsim.Cloud, m *machinev1.Machine) cloudsim.Instance {
	w.t.Helper()
	w.Create(m)
	w.Update(m, func() { m.Finalizers = []string{machinev1.MachineFinalizer} })
	w.UpdateStatus(m, func() { m.Status.Phase = new(machinev1.PhaseProvisioning) })
	i := w.LaunchAsOriginal(cloud, m.Name)
	w.Update(m, func() { m.Spec.ProviderID = &i.ProviderID })
	w.showAsOriginal(cloud, m, i, wordsOf[cloud].running)
	node := w.AwaitNode(i.NodeName, corev1.ConditionTrue)
	w.Update(node, func() {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, mapi.MachineAnnotation, m.Namespace+"/"+m.Name)
		maps.Copy(node.Labels, m.Spec.Labels)
	})
	w.UpdateStatus(m, func() {
		m.Status.Phase, m.Status.Addresses = new(machinev1.PhaseRunning), node.Status.Addresses
		m.Status.NodeRef = &corev1.ObjectReference{Kind: "Node", Name: node.Name, UID: node.UID}
	})
	return i
}

// showAsOriginal writes an instance's state to both of its places in the Machine.
func (w world) showAsOriginal(cloud cloudsim.Cloud, m *machinev1.Machine, i cloudsim.Instance, state string) {
	w.t.Helper()
	status, err := json.Marshal(map[cloudsim.Cloud]map[string]string{
		cloudsim.AWS:   {"instanceId": i.ID, "instanceState": state},
		cloudsim.Azure: {"vmId": strings.TrimPrefix(i.ProviderID, "azure://"), "vmState": state},
		cloudsim.GCP:   {"instanceId": i.Name, "instanceState": state},
	}[cloud])
	w.must(err)
	w.annotate(m, mapi.StateAnnotation, state)
	w.UpdateStatus(m, func() { m.Status.ProviderStatus = &runtime.RawExtension{Raw: status} })
}

// makeRolesReadOnly leaves Muster's roles only their get, list and watch, and no Lease but the kubelets'.
func (w world) makeRolesReadOnly() {
	w.t.Helper()
	reads := func(rules []rbacv1.PolicyRule, leases bool) (kept []rbacv1.PolicyRule) {
		for _, rule := range rules {
			rule.Verbs = slices.DeleteFunc(rule.Verbs, func(verb string) bool { return !isRead(verb) })
			if len(rule.Verbs) > 0 && (leases || !slices.Contains(rule.Resources, "leases")) {
				kept = append(kept, rule)
			}
		}
		return kept
	}
	var roles rbacv1.RoleList
	w.must(w.Client.List(w.t.Context(), &roles))
	for _, role := range roles.Items {
		if strings.HasPrefix(role.Name, "muster") {
			w.Update(&role, func() { role.Rules = reads(role.Rules, role.Namespace == corev1.NamespaceNodeLease) })
		}
	}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "muster"}}
	w.Update(role, func() { role.Rules = reads(role.Rules, false) })
}

func isRead(verb string) bool { return verb == "get" || verb == "list" || verb == "watch" }

// versions returns the resourceVersion of each of the tenant's objects that a leader would write to, or create.
func (w world) versions() map[string]string {
	w.t.Helper()
	versions := map[string]string{}
	for _, kind := range []schema.GroupVersionKind{
		machinev1.GroupVersion.WithKind("Machine"), machinev1.GroupVersion.WithKind("MachineSet"),
		machinev1.GroupVersion.WithKind("MachineHealthCheck"), {Version: "v1", Kind: "Secret"},
		{Version: "v1", Kind: "ConfigMap"}, {Version: "v1", Kind: "Event"},
		{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"},
	} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		w.must(w.Client.List(w.t.Context(), &list, client.InNamespace(w.Namespace)))
		for _, object := range list.Items {
			versions[kind.Kind+" "+object.GetName()] = object.GetResourceVersion()
		}
	}
	return versions
}

func (w world) requireOnlyCloudReads() {
	w.t.Helper()
	calls := w.Calls()
	if n := slices.IndexFunc(calls, func(c cloudsim.Call) bool { return c.Mutating }); n >= 0 {
		w.t.Errorf("the cloud was asked to %s", calls[n].Action)
	}
}

// requireOnlyAuditedReads also requires that the role allowed every request.
func (w world) requireOnlyAuditedReads() {
	w.t.Helper()
	log, err := os.ReadFile(w.Dir.AuditLog())
	w.must(err)
	if len(log) == 0 {
		w.t.Error("the audit log is empty")
	}
	for line := range strings.Lines(string(log)) {
		var request struct {
			Verb, RequestURI string
			ResponseStatus   struct{ Reason metav1.StatusReason }
		}
		w.must(json.Unmarshal([]byte(line), &request))
		if !isRead(request.Verb) || request.ResponseStatus.Reason == metav1.StatusReasonForbidden {
			w.t.Errorf("the audit log has %+v", request)
		}
	}
}
