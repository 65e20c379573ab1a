package preflight

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/shadow"
)

// failing returns a call that fails so many times.
func failing(times int, err error) func(context.Context) error {
	return func(context.Context) error {
		if times--; times >= 0 {
			return err
		}
		return nil
	}
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func refuseWrites(message string) func(*world) {
	return func(w *world) { w.onPatch = func(string) error { return apierrors.NewBadRequest(message) } }
}

func TestVerdicts(t *testing.T) {
	loseFirst := func(w *world) *machinev1.Machine {
		w.instances = w.instances[1:]
		return w.machines[0]
	}
	throttled := cloud.Errorf(cloud.Throttled, "slow down")
	noKeyPair := cloud.Check{Subject: "keyName", Verdict: cloud.NotHeld.Because("no such key pair")}
	for name, c := range map[string]struct {
		edit func(w *world)
		// want has each finding's check and objects.
		want string
		says string
	}{
		"healthy":             {edit: func(*world) {}, says: "1 account, 3 instances, 1 cloud permission"},
		"empty":               {edit: func(w *world) { w.machines, w.sets = nil, nil }, says: "no cloud account to check"},
		"no CRD":              {edit: func(w *world) { w.kinds = w.kinds[:1] }, want: "CRDMissing"},
		"untagged instance":   {edit: func(w *world) { w.instances[0].Clusters = nil }},
		"terminated instance": {edit: func(w *world) { w.instances[0].State = cloud.Terminated }},
		"missing instance":    {edit: func(w *world) { loseFirst(w) }, want: "InstanceNotFound m0"},
		"empty, with Machines in another namespace": {
			edit: func(w *world) { w.machines, w.sets = w.machines[:1], nil; w.machines[0].Namespace = "other" },
			says: "the Machines of other namespaces, such as other: pass -n",
		},
		"empty, with no right to look elsewhere": {
			edit: func(w *world) { w.machines, w.sets, w.confined = nil, nil, true }, says: "no cloud account to check",
		},
		"missing, without a cluster label": {
			edit: func(w *world) { loseFirst(w).Labels = nil }, want: "InstanceNotFound m0",
		},
		"missing, and restored without a status": {
			edit: func(w *world) { loseFirst(w).Status.Phase = nil }, want: "InstanceNotFound m0",
		},
		"missing, and failed":         {edit: func(w *world) { loseFirst(w).Status.Phase = new("Failed") }},
		"missing, and provisioning":   {edit: func(w *world) { loseFirst(w).Status.Phase = new("Provisioning") }},
		"missing, and deleted":        {edit: func(w *world) { loseFirst(w).DeletionTimestamp = new(metav1.Now()) }},
		"missing, and never launched": {edit: func(w *world) { loseFirst(w).Spec.ProviderID = nil }},
		"missing, and Cluster API's": {
			edit: func(w *world) { loseFirst(w).Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI },
			says: "no authority",
		},
		"deleted during the read": {edit: func(w *world) {
			w.onList = func(context.Context) error {
				w.machines, w.instances = w.machines[1:], w.instances[1:]
				return nil
			}
		}},
		"another account": {
			edit: func(w *world) { w.instances = nil }, want: "InstanceNotFound m0 m1 m2", says: "another account's",
		},
		"no Secret": {
			edit: func(w *world) { w.machines[0].Spec.ProviderSpec = specOf("m5.large", "typo").ProviderSpec },
			want: "CredentialsRefused", says: "with Secret ns/typo",
		},
		"no Secret, for a Machine that failed before its launch": {edit: func(w *world) {
			w.machines[0].Spec, w.machines[0].Status.Phase = specOf("m5.large", "typo"), new("Failed")
		}},
		"throttled once": {edit: func(w *world) { w.onList = failing(1, throttled) }},
		"throttled":      {edit: func(w *world) { w.onList = failing(9, throttled) }, want: "CloudUnreadable"},
		"a partial read": {
			edit: func(w *world) { w.onList = failing(9, &cloud.Partial{Cause: throttled}) }, want: "CloudUnreadable",
		},
		"a crash in a provider": {
			edit: func(w *world) { w.onList = func(context.Context) error { panic("bug") } }, want: "CloudUnreadable",
		},
		"a denied permission": {
			edit: func(w *world) {
				w.machines[0].Spec.ProviderSpec = specOf("m5.xlarge", "keys").ProviderSpec
				w.answer(cloud.Check{Subject: "launch", Verdict: cloud.NotHeld.Because("no")})
			},
			want: "CloudPermissionDenied m0 set",
		},
		"a permission without a dry run": {
			edit: func(w *world) { w.answer(cloud.Check{Subject: "join", Verdict: cloud.NotChecked.Because("no way")}) },
			says: "join in aws us-east-1 with Secret ns/keys: no way",
		},
		"no spec to try permissions with": {
			edit: func(w *world) {
				w.sets, w.machines = nil, w.machines[:1]
				w.machines[0].Spec.ProviderSpec = specOf("", "keys").ProviderSpec
			},
			says: "the permissions in aws us-east-1 with Secret ns/keys: no set or Machine there could launch",
		},
		"an unanswered permission": {
			edit: func(w *world) {
				w.answer(cloud.Check{Subject: "launch", Verdict: cloud.NotChecked.Because("busy"), Temporary: true})
			},
			want: "CheckUnanswered set",
		},
		"a dry run that faults a template": {edit: func(w *world) { w.answer(noKeyPair) }, want: "TemplateInvalid set"},
		"a dry run that faults only launched Machines": {
			edit: func(w *world) { w.sets = nil; w.answer(noKeyPair) }, says: "no such key pair",
		},
		"an invalid template": {
			edit: func(w *world) { w.sets[0].Spec.Template.Spec = specOf("", "typo") }, want: "TemplateInvalid set",
		},
		"a template without a cluster label": {
			edit: func(w *world) { w.sets[0].Spec.Template.Labels = nil }, want: "TemplateInvalid set",
		},
		"vSphere": {
			edit: func(w *world) {
				w.machines[0].Spec = rawSpec(`{"kind":"VSphereMachineProviderSpec"}`)
				w.sets[0].Spec.Template.Spec = w.machines[0].Spec
			},
			want: "UnsupportedProvider m0 set",
		},
		"an unreadable launch record": {
			edit: func(w *world) { w.machines[0].Annotations = map[string]string{launchrecord.Annotation: "{"} },
			want: "MachineUnmanageable m0",
		},
		"a webhook that refuses":     {edit: refuseWrites("denied"), want: "WriteRefused m0 m1 m2"},
		"a webhook without dry runs": {edit: refuseWrites("x does not support dry run"), says: "would refuse"},
		"a webhook that refuses, after a Machine has gone": {
			edit: func(w *world) {
				w.onPatch = func(name string) error {
					if name == "m0" {
						return apierrors.NewNotFound(schema.GroupResource{}, name)
					}
					return apierrors.NewBadRequest("denied")
				}
			},
			want: "WriteRefused m0 m1 m2",
		},
		"no right to patch": {
			edit: func(w *world) { w.deniedVerb = "patch"; refuseWrites("forbidden")(w) },
			want: "KubernetesPermissionDenied", says: "may not patch machines.machine.openshift.io in ns",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(3)
				c.edit(w)
				report := w.preflight(t)
				got := summarise(report)
				if got != c.want || report.Passed() != (c.want == "") || !strings.Contains(report.Text(), c.says) {
					t.Errorf("got %q, want %q and the words %q\n%s", got, c.want, c.says, report.Text())
				}
			})
		})
	}
}

func summarise(r Report) string {
	var words []string
	for _, f := range r.Findings {
		words = append(words, string(f.Check))
		for _, o := range f.Objects {
			words = append(words, o.Name)
		}
	}
	return strings.Join(words, " ")
}

func TestOnlySilenceEndsARead(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(w *world)
		want   string
		within time.Duration
	}{
		"a silent cloud": {func(w *world) { w.onList = hang }, "CloudUnreachable", 30 * time.Second},
		"a silent service": {func(w *world) {
			w.onCheckPermissions = func(ctx context.Context, _ cloud.Machine) []cloud.Check {
				return []cloud.Check{{Verdict: cloud.NotChecked.Because("%v", hang(ctx)), Temporary: true}}
			}
		}, "CheckUnanswered set", 30 * time.Second},
		"many slow pages": {func(w *world) {
			w.onList = func(ctx context.Context) error {
				for range 6 {
					time.Sleep(15 * time.Second)
					httptrace.ContextClientTrace(ctx).GotFirstResponseByte()
				}
				return ctx.Err()
			}
		}, "", 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			// The bubble also fails a test that leaves a goroutine behind.
			synctest.Test(t, func(t *testing.T) {
				w, began := newWorld(3), time.Now()
				c.edit(w)
				if got := summarise(w.preflight(t)); got != c.want || time.Since(began) > c.within {
					t.Errorf("got %q after %s", got, time.Since(began))
				}
			})
		})
	}
}

func TestAnInterruptedRunGivesNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	w := newWorld(1)
	w.onList = func(context.Context) error {
		cancel()
		return nil
	}
	if report, err := Run(ctx, w.options()); !errors.Is(err, context.Canceled) || report.Passed() {
		t.Errorf("got %v, and\n%s", err, report.Text())
	}
}

func TestANamespaceThatDoesNotExistGivesNoVerdict(t *testing.T) {
	w := newWorld(0)
	w.sets = nil
	o := w.options()
	o.Namespace = "typo"
	if report, err := Run(t.Context(), o); !apierrors.IsNotFound(err) || report.Passed() {
		t.Errorf("got %v, and\n%s", err, report.Text())
	}
}

func TestALargeFleetTakesFewCallsAndFewLines(t *testing.T) {
	w := newWorld(5000)
	w.machines[0].Spec.ProviderSpec = specOf("m5.xlarge", "keys").ProviderSpec
	for _, m := range w.machines {
		w.actions = append(w.actions, shadow.Action{Verb: shadow.Adopt, Kind: "Machine", Name: m.Name})
	}
	w.actions = append(
		w.actions,
		shadow.Action{Verb: shadow.Fail, Kind: "Machine", Name: "m7", Message: "gone\x1b[2J\n"},
	)
	text := w.preflight(t).Text()
	if w.permissionChecks.Load() != 2 || w.patches.Load() != 2 {
		t.Errorf("two specs took %d checks and %d dry runs", w.permissionChecks.Load(), w.patches.Load())
	}
	lines := strings.Split(text, "\n")
	if len(lines) > 12 || !slices.Contains(lines, "  adopt: 5000") ||
		!slices.Contains(lines, `    Machine m7: gone\x1b[2J\n`) {
		t.Errorf("got\n%s", text)
	}
}

func TestAFleetOfDistinctSpecsTakesBoundedCallsAndSaysSo(t *testing.T) {
	w := newWorld(300)
	for n, m := range w.machines {
		m.Spec.ProviderSpec = specOf(fmt.Sprint("m5.", n), "keys").ProviderSpec
	}
	report := w.preflight(t)
	if w.permissionChecks.Load() != maxSpecs || w.patches.Load() != maxDryRuns || len(report.NotChecked) != 2 {
		t.Errorf("%d checks and %d dry runs gave\n%s", w.permissionChecks.Load(), w.patches.Load(), report.Text())
	}
}

func TestAnAccountWithoutASecretSaysWhoseIdentityItUsed(t *testing.T) {
	for inPod, want := range map[bool]string{true: "this pod's own", false: "login of whoever ran this"} {
		w := newWorld(0)
		w.sets[0].Spec.Template.Spec = specOf("m5.large", "")
		o := w.options()
		o.InPod = inPod
		if report, err := Run(t.Context(), o); err != nil || !strings.Contains(report.Text(), want) {
			t.Errorf("got %v, and\n%s", err, report.Text())
		}
	}
}
