package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/loop"
)

// A drainRound goes through the pods of one Node, Muster's own last.
type drainRound struct {
	*Reconciler
	call   rules.Call
	report *rules.DrainReport
	// doomed holds doomedPeer's answer for each namespace.
	doomed map[string]string
}

// drainPod returns why a pod cannot be evicted yet.
func (r drainRound) drainPod(ctx context.Context, pod *corev1.Pod) (err error) {
	var daemon bool
	if name := rules.DaemonSetOf(pod); name != "" {
		if daemon, err = r.API.DaemonSetExists(ctx,
			types.NamespacedName{Namespace: pod.Namespace, Name: name}); err != nil {
			return err
		}
	}
	switch rules.FateOf(pod, daemon, r.call) {
	case rules.Forget:
		return nil
	case rules.Dismiss:
		if err := r.evict(ctx, pod); err != nil {
			return fmt.Errorf("%w (it came after the cordon, which it tolerates)", err)
		}
		r.report.Dismissed = true
		return r.keepVolumes(ctx, pod)
	case rules.Keep:
		return r.keepVolumes(ctx, pod)
	case rules.Evict:
		if err := r.evict(ctx, pod); err != nil {
			return err
		}
	}
	r.report.Pods = append(r.report.Pods, rules.PodReport{Name: nameOf(pod)})
	return nil
}

func (r drainRound) evict(ctx context.Context, pod *corev1.Pod) error {
	if err := errors.Join(r.mayLeave(ctx, pod), r.awaitDoomedPeers(ctx, pod)); err != nil {
		return err
	}
	var grace *int64
	if r.call.NodeDead {
		grace = new(int64(1))
	}
	err := loop.IgnoreLostRace(r.API.Evict(ctx, pod, grace))
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		// This cause names the budget.
		return errors.New(cause.Message)
	}
	return err
}

// runsIn reports whether this process runs in a pod.
func (r *Reconciler) runsIn(pod *corev1.Pod) bool {
	return pod.Namespace == r.OwnPod.Namespace && pod.Name == r.OwnPod.Name
}

// mayLeave keeps Muster from evicting itself while nothing could take over, for then
// nobody would launch the Node that it needs.
func (r drainRound) mayLeave(ctx context.Context, pod *corev1.Pod) error {
	if !r.runsIn(pod) {
		return nil
	}
	if len(r.report.Pods) > 0 {
		return errors.New("it is Muster's own, and leaves last")
	}
	nodes, err := r.API.Nodes(ctx)
	if err == nil && !slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return rules.CouldRunOn(pod, n) }) {
		return errors.New("it is Muster's own, and no other ready Node could run it yet")
	}
	return err
}

// awaitDoomedPeers holds an eviction while its budget may be counting on a pod that is about to end.
func (r drainRound) awaitDoomedPeers(ctx context.Context, pod *corev1.Pod) (err error) {
	if !rules.ToleratesCordon(pod) {
		return nil
	}
	node, known := r.doomed[pod.Namespace]
	if !known {
		if node, err = r.doomedPeer(ctx, pod.Namespace); err != nil {
			return err
		}
		r.doomed[pod.Namespace] = node
	}
	if node != "" {
		return fmt.Errorf(
			"a budget may be counting on a pod that tolerates the cordon of Node %s, so that Node goes first", node)
	}
	return nil
}

// doomedPeer names another Node, drained or gone, that has a namespace's pod all the same.
func (r drainRound) doomedPeer(ctx context.Context, namespace string) (string, error) {
	pods, err := r.API.PodsIn(ctx, namespace)
	if err != nil {
		return "", err
	}
	judged := map[string]bool{"": true, r.call.Node.Name: true, r.call.OwnNode: true}
	for _, pod := range pods {
		if name := pod.Spec.NodeName; !judged[name] && rules.ToleratesCordon(pod) {
			judged[name] = true
			if doomed, err := r.drainedOrGone(ctx, name); doomed || err != nil {
				return name, err
			}
		}
	}
	return "", nil
}

func (r drainRound) drainedOrGone(ctx context.Context, name string) (bool, error) {
	node, err := r.API.Node(ctx, name)
	if err != nil {
		return apierrors.IsNotFound(err), loop.IgnoreLostRace(err)
	}
	namespace, machine, ok := strings.Cut(node.Annotations[mapi.MachineAnnotation], "/")
	if !ok || !node.Spec.Unschedulable {
		return false, nil
	}
	m, err := r.API.FreshMachine(ctx, types.NamespacedName{Namespace: namespace, Name: machine})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil && m.DeletionTimestamp != nil &&
		conditions.Get(m.Status.Conditions, machinev1.MachineDrained).Status == corev1.ConditionTrue, err
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (r drainRound) keepVolumes(ctx context.Context, pod *corev1.Pod) error {
	if len(r.call.Node.Status.VolumesAttached) == 0 {
		return nil
	}
	for _, claim := range rules.ClaimsOf(pod) {
		pv, err := r.API.VolumeOfClaim(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: claim})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if pv != nil && rules.HandleOf(pv) != "" {
			r.report.KeptVolumes = append(r.report.KeptVolumes, rules.HandleOf(pv))
		}
	}
	return nil
}
