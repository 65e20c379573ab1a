package audit

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/census"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
	"github.com/muster/muster/test/testenv"
)

// A world is a fleet's cluster and its cloud account. Any call but a read panics.
type world struct {
	*fleet
	cloud.Account
	instances []cloud.Instance
	listErr   error
	// onList runs as the cloud is listed.
	onList func()
	// forbidden is "nodes", or "namespaces" for the Machines of all.
	forbidden string
}

func newWorld() *world {
	w := &world{fleet: newFleet(), onList: func() {}}
	for n, m := range w.machines {
		w.launch(fmt.Sprint("i-", n), m.Name)
	}
	return w
}

func (w *world) launch(id, name string) {
	w.instances = append(w.instances, cloud.Instance{
		ID: id, StatusID: id, ProviderID: "aws:///us-east-1a/" + id, Name: name, Region: "us-east-1",
		State: cloud.Running, RawState: "running", Clusters: []string{"c"},
	})
}

func (w *world) Connect(context.Context, cloud.AccountKey) (inventory.Connection, error) {
	return inventory.Connection{Account: w}, nil
}

func (w *world) List(_ context.Context, search cloud.Search) ([]cloud.Instance, error) {
	cluster := search.ClusterID
	w.onList()
	return slices.DeleteFunc(
		slices.Clone(w.instances),
		func(i cloud.Instance) bool { return !slices.Contains(i.Clusters, cluster) },
	), w.listErr
}

func (w *world) Lookup(_ context.Context, refs []cloud.Ref) ([]cloud.Instance, error) {
	return slices.DeleteFunc(slices.Clone(w.instances), func(i cloud.Instance) bool {
		return !slices.ContainsFunc(refs, func(ref cloud.Ref) bool { return ref.Matches(i) })
	}), nil
}

// apiServer serves a world's objects, one to a page.
type apiServer struct {
	client.Reader
	w *world
}

func (s apiServer) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	o := (&client.ListOptions{}).ApplyOptions(options)
	_, nodes := list.(*corev1.NodeList)
	if s.w.forbidden == "nodes" && nodes || s.w.forbidden == "namespaces" && !nodes && o.Namespace == "" {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	}
	matching := slices.DeleteFunc(s.w.objects(), func(object client.Object) bool {
		return fmt.Sprintf("%TList", object) != fmt.Sprintf("%T", list) ||
			o.Namespace != "" && object.GetNamespace() != o.Namespace
	})
	if matching = matching[len(o.Continue):]; len(matching) == 0 {
		return nil
	}
	list.SetContinue(o.Continue + ".")
	return meta.SetList(list, []runtime.Object{matching[0].DeepCopyObject()})
}

func (w *world) audit(t *testing.T) Report {
	t.Helper()
	r, err := Live{
		Options: Options{
			Namespace:  "ns",
			StuckAfter: time.Since(dumped) + time.Hour,
			Providers:  allProviders,
		},
		Cluster: apiServer{w: w},
		Recheck: time.Nanosecond,
		Cloud:   &Cloud{Accounts: w},
	}.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTheCloudIsComparedWithTheCluster(t *testing.T) {
	for name, c := range map[string]struct {
		edit       func(w *world)
		want       []string
		note       string
		commands   int
		incomplete bool
	}{
		"healthy":  {edit: func(*world) {}},
		"untagged": {edit: func(w *world) { w.instances[0].Clusters = nil }},
		"gone":     {edit: func(w *world) { w.instances = w.instances[1:] }, want: []string{"DeadMachine m0"}},
		"ended":    {edit: func(w *world) { w.instances[0].State = cloud.Terminated }, want: []string{"DeadMachine m0"}},
		"stopped":  {edit: func(w *world) { w.instances[0].State = cloud.Stopped }, want: []string{"InstanceStopped m0"}},
		"stopped, and known to be": {edit: func(w *world) {
			w.instances[0].State = cloud.Stopped
			setState(w.machines[0], "stopped", "stopped")
		}, want: []string{"InstanceStopped m0"}},
		"failed in error": {edit: func(w *world) { w.machines[0].Status.Phase = new("Failed") }, want: []string{"MachineFailed m0", "StateStale m0"}},
		"duplicate":       {edit: func(w *world) { w.launch("i-twin", "m0") }, want: []string{"DuplicateInstance m0"}, commands: 1},
		"duplicate of a dead one": {edit: func(w *world) {
			w.instances = w.instances[1:]
			w.launch("i-twin", "m0")
		}, want: []string{"DeadMachine m0", "DuplicateInstance m0"}},
		"another Machine's, renamed": {edit: func(w *world) { w.instances[1].Name = "m0" }},
		"orphan":                     {edit: func(w *world) { w.launch("i-lost", "lost") }, want: []string{"OrphanedInstance lost"}, commands: 1},
		"another namespace's": {edit: func(w *world) {
			w.arriving("Provisioning", 0).Namespace = "other"
			w.launch("i-new", "new")
		}},
		"launched during the audit": {edit: func(w *world) {
			w.onList = func() {
				name := w.arriving("Provisioning", 0).Name + fmt.Sprint(len(w.machines))
				w.machines[len(w.machines)-1].Name = name
				w.launch("i-"+name, name)
			}
		}},
		"caught between two writes": {edit: func(w *world) {
			setState(w.machines[0], "pending", "running")
			lists := 0
			w.onList = func() {
				if lists++; lists == 2 {
					setState(w.machines[0], "running", "running")
				}
			}
		}},
		"a control plane without Machines": {edit: func(w *world) {
			w.stray().Labels = map[string]string{mapi.ControlPlaneLabels[0]: ""}
			w.launch("i-stray", "master")
		}, note: "run by other means"},
		"Nodes forbidden": {edit: func(w *world) {
			w.forbidden = "nodes"
			w.launch("i-lost", "lost")
		}, want: []string{"OrphanedInstance lost"}, note: "Nodes: you may not"},
		"other namespaces forbidden": {edit: func(w *world) {
			w.forbidden = "namespaces"
			w.launch("i-stray", w.stray().Name)
		}, note: "orphaned instances"},
		"wrong account":      {edit: func(w *world) { w.instances = nil }, note: "another account", incomplete: true},
		"unreadable":         {edit: func(w *world) { w.listErr = errors.New("throttled") }, note: "throttled", incomplete: true},
		"a provider crashes": {edit: func(w *world) { w.onList = func() { panic("an odd reply") } }, note: "an odd reply", incomplete: true},
		"no Secret": {edit: func(w *world) {
			w.machines[0].Spec.ProviderSpec = machinev1.ProviderSpec{Value: &runtime.RawExtension{Raw: []byte(`{"instanceType": "m5.large"}`)}}
		}, note: "no credentials Secret", incomplete: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			c.edit(w)
			r := w.audit(t)
			requireFindings(t, r, c.want, c.note)
			if commands := strings.Count(
				r.Text(),
				"terminate-instances",
			); commands != c.commands ||
				r.CloudIncomplete != c.incomplete {
				t.Errorf("%d commands, and incomplete is %v:\n%s", commands, r.CloudIncomplete, r.Text())
			}
		})
	}
}

func TestAMissedInstanceWithAReadyNodeIsNotAdvisedAway(t *testing.T) {
	w := newWorld()
	w.instances = w.instances[1:]
	if r := w.audit(t); len(r.Findings) != 1 || !strings.Contains(r.Findings[0].Advice, "n0 is still Ready") {
		t.Error(r.Text())
	}
}

func TestRemovalCommands(t *testing.T) {
	const vm = "/subscriptions/s/resourceGroups/g(1)/providers/Microsoft.Compute/virtualMachines/a"
	for _, c := range []struct {
		instance cloud.Instance
		want     string
	}{
		{cloud.Instance{ProviderID: "aws:///z/i-1", ID: "i-1", Region: "eu-west-1"}, "aws ec2 terminate-instances --region eu-west-1 --instance-ids i-1"},
		{cloud.Instance{ProviderID: "azure://" + vm}, "az vm delete --ids '" + vm + "'"},
		{cloud.Instance{ProviderID: "gce://p/z/a", Name: "a", Zone: "z"}, "gcloud compute instances delete a --project p --zone z"},
		{cloud.Instance{ProviderID: "gce://p/z/a", Name: "--quiet", Zone: "z"}, ""},
		{cloud.Instance{ProviderID: "gce://p/z/a", Name: "a\nb", Zone: "z"}, ""},
		{cloud.Instance{ProviderID: "other://a"}, ""},
	} {
		if got := removalCommand(allProviders, c.instance); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAShellReadsAValueAsOneWord(t *testing.T) {
	const value = `it's "$HOME" % * \ a;b`
	quoted := report.ShellCommand(cloud.Command{Template: "%", Values: []string{value}})
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "sh"), "-c", "set -- "+quoted+`; printf '%s|' "$@"`).
		Output()
	if err != nil || string(out) != value+"|" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAListThatAQuotaCutShortIsRepeated(t *testing.T) {
	w := newWorld()
	cuts := []error{&cloud.Partial{Cause: &cloud.Error{Class: cloud.Throttled, Queued: true}}, nil}
	w.onList = func() { w.listErr, cuts = cuts[0], cuts[1:] }
	account := census.Account{Key: inventory.Key{Cluster: "c"}}
	if err := account.Read(t.Context(), w); err != nil || len(account.Instances) != len(w.instances) {
		t.Errorf("got %d instances and %v, want all %d", len(account.Instances), err, len(w.instances))
	}
}
