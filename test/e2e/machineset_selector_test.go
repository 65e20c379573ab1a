package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// awaitScaleSelector waits until a set's scale subresource shows the set's selector.
func (w world) awaitScaleSelector(set *machinev1.MachineSet) {
	w.t.Helper()
	w.Eventually("the scale subresource to show the selector", func() error {
		var scale autoscalingv1.Scale
		w.must(w.Client.SubResource("scale").Get(w.t.Context(), set, &scale))
		if scale.Status.Selector != metav1.FormatLabelSelector(&set.Spec.Selector) {
			return fmt.Errorf("it shows %q", scale.Status.Selector)
		}
		return nil
	})
}

func TestAPrunedSelectorCausesNoWritesAndAppearsWithTheNewerCRD(t *testing.T) {
	w := newPrivateWorld(t)
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Name = "machinesets.machine.openshift.io"
	w.Get(crd)
	statusFields := func() map[string]apiextensionsv1.JSONSchemaProps {
		return crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Properties
	}
	field := statusFields()["labelSelector"]
	awaitSchema := func(want string) {
		w.Eventually("the API server to use the schema", func() error {
			tried := set.DeepCopy()
			patch := client.RawPatch(types.MergePatchType, []byte(`{"status":{"labelSelector":"a=b"}}`))
			w.must(w.Client.Status().Patch(t.Context(), tried, patch, client.DryRunAll))
			if tried.Status.LabelSelector != want {
				return fmt.Errorf("it keeps %q", tried.Status.LabelSelector)
			}
			return nil
		})
	}
	w.Create(set)
	w.Update(crd, func() { delete(statusFields(), "labelSelector") })
	awaitSchema("")

	var writes atomic.Int32
	muster := w.StartMuster(w.Proxy(func(forward *httputil.ReverseProxy) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet && strings.HasSuffix(r.URL.Path, "/"+set.Name+"/status") {
				writes.Add(1)
			}
			forward.ServeHTTP(rw, r)
		}
	}))
	w.awaitReplicas(set, 1, 1)
	w.awaitSaying(set, &set.Status.Conditions, conditions.TemplateValid, conditions.TemplateResolves)
	settled, pokes := writes.Load(), 0
	w.Consistently("the settled set to cause no writes", 2*time.Second, func() error {
		pokes++
		w.annotate(set, "example.com/poke", fmt.Sprint(pokes)) // Each change brings a pass.
		if more := writes.Load() - settled; more > 0 {
			return fmt.Errorf("its status was written %d more times", more)
		}
		return nil
	})

	muster.Stop()
	w.Update(crd, func() { statusFields()["labelSelector"] = field })
	awaitSchema("a=b")
	muster.Start()
	w.awaitScaleSelector(set)
}

func TestASelectorTooLongForTheStatusIsLeftOut(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	for n := range 60 {
		set.Spec.Selector.MatchLabels[fmt.Sprint("example.com/label-", n)] = strings.Repeat("x", 60)
	}
	maps.Copy(set.Spec.Template.Labels, set.Spec.Selector.MatchLabels)
	w.Create(set)
	w.awaitReplicas(set, 1, 1)
	if set.Status.LabelSelector != "" {
		t.Errorf("the status has the selector %q", set.Status.LabelSelector)
	}
}
