package validity

import (
	"errors"
	"fmt"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/loop"
)

const day = 24 * time.Hour

func TestEqualTemplatesShareFewChecksAndCauseNoWrites(t *testing.T) {
	w := newWorld(t)
	w.answer = []cloud.Check{sound("subnet"), unreadable("keyName")}
	for _, name := range []string{"a", "b", "c"} {
		w.add(name, "one")
	}
	w.pass(0)
	w.want("c", corev1.ConditionTrue, "could not check keyName: the role cannot read it")
	w.wantNoWrites(func() { w.pass(day - time.Minute) })
	if len(w.asked) != 4 {
		t.Errorf("the cloud was asked %d times in a day", len(w.asked))
	}
	w.answer = []cloud.Check{gone("subnet")}
	w.pass(cloudPace.rest)
	w.want("a", corev1.ConditionFalse, "subnet: it is gone")
}

func TestEveryFaultIsNamedAndItsRepairIsNoticed(t *testing.T) {
	w := newWorld(t)
	w.answer = []cloud.Check{gone("subnet"), gone("ami"), unreadable("keyName")}
	delete(w.secrets, "boot")
	w.add("a", "one")
	w.pass(0)
	w.want("a", corev1.ConditionFalse, "ami: it is gone; subnet: it is gone; userDataSecret: ")

	w.answer = []cloud.Check{gone("subnet"), sound("ami")}
	w.pass(10 * time.Second)
	w.wantNoWrites(func() { w.pass(day) })
	if len(w.asked) > 36 {
		t.Errorf("the cloud was asked %d times in a day", len(w.asked))
	}
	w.answer = []cloud.Check{sound("subnet"), sound("ami")}
	w.pass(cloudPace.lastRetry + setPace.lastRetry)

	// A missing Secret alone costs no calls.
	asked := len(w.asked)
	w.pass(time.Hour)
	w.want("a", corev1.ConditionFalse, "does not exist")
	w.secrets["boot"] = map[string][]byte{mapi.UserDataKey: nil}
	w.pass(setPace.lastRetry)
	w.want("a", corev1.ConditionTrue)
	if len(w.asked) > asked {
		t.Errorf("the cloud was asked %d more times", len(w.asked)-asked)
	}
}

func TestANewTemplateOrNewCredentialsAreCheckedWithoutTheRest(t *testing.T) {
	w := newWorld(t)
	w.add("a", "one")
	w.pass(time.Hour)
	w.answer = []cloud.Check{unanswered("subnet", "throttled")}
	w.setSubnet("a", "two")
	w.pass(0)
	w.want("a", corev1.ConditionUnknown, "could not check subnet: throttled")

	w.answer = []cloud.Check{gone("credentialsSecret")}
	w.pass(time.Hour)
	w.want("a", corev1.ConditionFalse)
	w.answer, w.secrets["keys"] = []cloud.Check{sound("subnet")}, map[string][]byte{"key": []byte("second")}
	w.pass(setPace.lastRetry)
	w.want("a", corev1.ConditionTrue)
}

func TestALackOfAnswersChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		first          []cloud.Check
		want           corev1.ConditionStatus
		outlivesMuster bool
	}{
		"sound":      {[]cloud.Check{sound("subnet"), unreadable("keyName")}, corev1.ConditionTrue, true},
		"broken":     {[]cloud.Check{gone("subnet"), gone("ami")}, corev1.ConditionFalse, true},
		"unanswered": {[]cloud.Check{unanswered("subnet", "no route")}, corev1.ConditionUnknown, true},
		// After a restart nothing tells rejected credentials from a missing Secret that has since been created.
		"rejected": {[]cloud.Check{unreadable("subnet"), gone("credentialsSecret")}, corev1.ConditionFalse, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.answer = c.first
			w.add("a", "one")
			w.pass(0)
			w.want("a", c.want)
			w.wantNoWrites(func() {
				w.answer = []cloud.Check{unanswered("subnet", "throttled"), unanswered("ami", "timed out")}
				w.pass(day)
				w.secretError = errors.New("the API server is away")
				w.pass(time.Hour)
				if c.outlivesMuster {
					w.restart()
					w.pass(time.Hour)
				}
				w.secretError = nil
				w.pass(time.Hour)
				w.answer = c.first
				w.pass(time.Hour)
			})
		})
	}
}

func TestARepairedFaultIsNotKeptThroughAnOutage(t *testing.T) {
	for _, secret := range []string{"boot", "keys"} {
		w := newWorld(t)
		w.answer = []cloud.Check{unanswered("subnet", "throttled")}
		data := w.secrets[secret]
		delete(w.secrets, secret)
		w.add("a", "one")
		w.pass(0)
		w.want("a", corev1.ConditionFalse, secret+" does not exist")
		w.secrets[secret] = data
		w.pass(setPace.lastRetry)
		w.want("a", corev1.ConditionUnknown, "throttled")
	}
}

func TestWhatKeepsMusterFromLaunchingBreaksTheTemplate(t *testing.T) {
	for mention, spoil := range map[string]func(*world, *machinev1.MachineSet){
		"has no key userData": func(w *world, _ *machinev1.MachineSet) { w.secrets["boot"] = nil },
		"cannot read credentials": func(w *world, _ *machinev1.MachineSet) {
			w.secretError = apierrors.NewForbidden(corev1.Resource("secrets"), "keys", errors.New("no role"))
		},
		"cluster-api-cluster is required": func(_ *world, s *machinev1.MachineSet) { s.Spec.Template.Labels = nil },
		"providerSpec.value is required": func(_ *world, s *machinev1.MachineSet) {
			s.Spec.Template.Spec.ProviderSpec.Value = nil
		},
	} {
		w := newWorld(t)
		w.add("a", "one")
		w.edit("a", func(set *machinev1.MachineSet) { spoil(w, set) })
		w.pass(0)
		w.want("a", corev1.ConditionFalse, mention)
	}
}

func TestARestartSpreadsItsChecksAndWritesNothing(t *testing.T) {
	const sets = 30
	w := newWorld(t)
	for n := range sets {
		w.add(fmt.Sprint("set-", n), fmt.Sprint("subnet-", n))
	}
	w.pass(time.Minute)
	w.asked = nil
	w.wantNoWrites(func() {
		w.restart()
		if w.pass(2 * time.Second); len(w.asked) != startBurst+2 {
			t.Errorf("%d templates were checked in two seconds", len(w.asked))
		}
		if w.pass(time.Minute); len(w.asked) != sets {
			t.Errorf("%d templates were checked in a minute", len(w.asked))
		}
	})
}

func TestChecksEndWhereTheConditionIsNotMustersOrCannotBeStored(t *testing.T) {
	for name, change := range map[string]func(*world, *machinev1.MachineSet){
		"Cluster API has authority": func(_ *world, s *machinev1.MachineSet) {
			s.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		},
		"the CRD prunes conditions": func(_ *world, s *machinev1.MachineSet) { s.Status.Conditions = nil },
		"the set is gone":           func(w *world, _ *machinev1.MachineSet) { delete(w.sets, "a") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.add("a", "one")
			w.pass(0)
			w.answer = []cloud.Check{gone("subnet")}
			w.wantNoWrites(func() {
				w.edit("a", func(set *machinev1.MachineSet) { change(w, set) })
				w.pass(day)
				w.Wake(loop.Key{Name: "a"})
				w.pass(day)
			})
			if len(w.asked) != 1 || len(w.tasks) > 0 {
				t.Errorf("the cloud was asked %d times, and %d tasks wait", len(w.asked), len(w.tasks))
			}
		})
	}
}
