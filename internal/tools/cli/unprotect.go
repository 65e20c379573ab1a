package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/kube"
)

func newUnprotect() *cobra.Command {
	cmd := &cobra.Command{Use: "unprotect MACHINE...", Short: "Lift the protection of Machines"}
	cluster := addClusterFlags(cmd, false)
	cmd.ValidArgsFunction = machineResource.completeMany(cluster)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, namespace, err := cluster.open()
		if err != nil {
			return err
		}
		out := newScreen(cmd.OutOrStdout())
		err = forEachMachine(cmd, c, namespace, args, func(m *machinev1.Machine) error {
			return unprotect(cmd, c, m, out)
		})
		return errors.Join(err, out.err)
	}
	return cmd
}

func unprotect(cmd *cobra.Command, c client.Client, m *machinev1.Machine, out *screen) error {
	ctx, now := cmd.Context(), time.Now()
	if metav1.HasAnnotation(m.ObjectMeta, mapi.DoNotDisruptAnnotation) {
		if err := annotateMachine(ctx, c, m, mapi.DoNotDisruptAnnotation, nil); err != nil {
			return err
		}
		out.line(plainSpan("Machine %s no longer has %s.", m.Name, mapi.DoNotDisruptAnnotation))
	} else {
		out.line(plainSpan("Machine %s has no %s to lift.", m.Name, mapi.DoNotDisruptAnnotation))
	}
	onNode, nodeErr := nodeProtections(ctx, c, m, now)
	for _, p := range slices.Concat(ownProtections(m, now), onNode) {
		warn(cmd, "Machine %s is still protected, because %s.", m.Name, p)
	}
	inTemplate, setErr := templateProtection(ctx, c, m, now)
	if inTemplate != nil {
		warn(cmd, "%s, so new Machines are protected, and syncNodeMetadata protects Machine %s again.",
			inTemplate, m.Name)
	}
	for _, err := range []error{nodeErr, setErr} {
		if err != nil {
			warn(cmd, "Something else may protect Machine %s: %v.", m.Name, err)
		}
	}
	return nil
}

// ownProtections asks the gate which of a Machine's own annotations hold planned work, and which hold a repair.
func ownProtections(m *machinev1.Machine, now time.Time) (found []string) {
	gate := disruptionrules.New(disruptionrules.Input{Now: now})
	for _, cause := range []disruptionrules.Cause{disruptionrules.Rollout, disruptionrules.HealthCheck} {
		request := disruptionrules.Request{Machine: disruptionrules.Describe(m, nil), Cause: cause}
		if wait := gate.LastingWait(request); wait != nil {
			found = append(found, wait.Message)
		}
	}
	return slices.Compact(found)
}

// nodeProtections words the protections that a Machine has from its Node, and from a pod there.
func nodeProtections(
	ctx context.Context, c client.Client, m *machinev1.Machine, now time.Time,
) (found []string, _ error) {
	name, node := mapi.NodeName(m), &corev1.Node{}
	if name == "" {
		return nil, nil
	}
	if err := c.Get(ctx, client.ObjectKey{Name: name}, node); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("its Node and its pods could not be read: %w", err)
	} else if err != nil || disruptionrules.InstanceLost(m, node) {
		return nil, nil
	}
	if p := mapi.ProtectionOf(node, "its Node "+name, now); p != nil {
		found = append(found, p.String())
	}
	survey, err := kube.SurveyPods(ctx, c, []string{name}, now)
	if err != nil {
		return found, fmt.Errorf("its pods could not be read: %w", err)
	}
	if p := survey.On(name).Protection; p != nil {
		found = append(found, p.String())
	}
	return found, nil
}

// templateProtection returns the protection that the template of a Machine's set gives Machines or Nodes, or nil.
func templateProtection(
	ctx context.Context, c client.Client, m *machinev1.Machine, now time.Time,
) (*mapi.Protection, error) {
	name, set := mapi.SetName(m), &machinev1.MachineSet{}
	if name == "" {
		return nil, nil
	}
	if err := c.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: name}, set); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("its set could not be read: %w", err)
	}
	on, made := "The template of MachineSet "+name, mapi.NewMachine(set)
	ofNodes := &metav1.ObjectMeta{Annotations: made.Spec.Annotations}
	return cmp.Or(mapi.ProtectionOf(made, on, now), mapi.ProtectionOf(ofNodes, on, now)), nil
}
