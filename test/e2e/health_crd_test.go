package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func TestHealthChecksFollowTheirCRDWithoutARestart(t *testing.T) {
	w := newPrivateWorld(t)
	name := metav1.ObjectMeta{Name: "machinehealthchecks.machine.openshift.io"}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: name}
	w.Get(crd)
	removeCRD := func() {
		w.Delete(crd)
		w.AwaitGone(crd.DeepCopy())
	}
	installCRDAndAwaitACheck := func() {
		crd = &apiextensionsv1.CustomResourceDefinition{ObjectMeta: name, Spec: crd.Spec}
		w.Create(crd)
		check := w.healthCheck("all", 0)
		w.Eventually("the check to be stored", func() error { return w.Client.Create(t.Context(), check) })
		w.awaitHealthy(check, 1, 1)
	}

	removeCRD()
	muster := w.StartMuster()
	w.Create(w.MachineSet(cloudsim.AWS, "set", 1))
	m := &w.AwaitRunning(1)[0]
	w.Eventually("the log to say so", func() error { return logged(muster, "Health checks are off", 1) })
	installCRDAndAwaitACheck()

	removeCRD()
	w.Eventually("the watch to end", func() error { return logged(muster, "Health checks are off", 2) })
	installCRDAndAwaitACheck()
	w.setSick(m, corev1.ConditionTrue, time.Second)
	w.AwaitGone(m)
}
