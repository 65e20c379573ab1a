package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/census"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/kube"
)

// A Snapshot is what was read from a cluster. A plan changes none of its objects.
type Snapshot struct {
	Now        time.Time
	Namespaces map[string]*Namespace
	Platform   cloud.Platform
	Nodes      []*corev1.Node
	Pods       []*corev1.Pod
	PodBudgets []policyv1.PodDisruptionBudget
	// HasSecret reports whether a Secret exists, or why that is unknown.
	HasSecret func(cloud.SecretRef) (bool, error)
	// Unread is what the user may not read.
	Unread []Unread

	// unserved has the kinds whose CRDs the cluster lacks.
	unserved []string
}

// A Namespace is the objects of one namespace.
type Namespace struct {
	Sets     []*machinev1.MachineSet
	Machines []*machinev1.Machine
	Policies []*v1alpha1.MachineSetPolicy
	Budgets  []*v1alpha1.MachineDisruptionBudget
	Checks   []healthrules.Check
	Ledger   disruptionrules.Stored

	// absent is true if the cluster has no such namespace.
	absent bool
}

// What a plan can do without.
var (
	unreadNodes = Unread{"Nodes", "each Machine's status stands in for its Node, so a Node's cordon, protection " +
		"and pods are not seen, and it is not known which Machines a scale-down removes"}
	unreadPods = Unread{"pods", "pods that protect a Machine or block its drain are not seen, " +
		"and it is not known which Machines a scale-down removes"}
	unreadPodBudgets = Unread{"PodDisruptionBudgets", "drains that they block are not seen"}
	unreadLedger     = Unread{"ConfigMap " + disruptionrules.LedgerName,
		"a freeze is not seen, nor the deletions that budgets still count"}
	unreadBudgets = Unread{budgetKind + "s", "budgets and windows that hold replacements are not seen"}
	unreadChecks  = Unread{
		"MachineHealthChecks",
		"a check that keeps a policy from replacing a Failed Machine is not seen",
	}
	unreadSecrets  = Unread{"Secrets", "those that the manifests name are taken to exist"}
	unreadPlatform = Unread{"Infrastructure cluster",
		"the cluster is taken for OpenShift, and defaults that depend on its cloud may be missing"}
)

func (s *Snapshot) lacks(what Unread) bool { return slices.Contains(s.Unread, what) }

// Read reads a cluster with get and list requests. It fails without the namespaces' Machines, sets and policies.
// Whatever else the user may not read is noted in Unread.
func Read(ctx context.Context, from client.Reader, namespaces []string, now time.Time) (*Snapshot, error) {
	s := &Snapshot{Now: now, Namespaces: map[string]*Namespace{}}
	s.HasSecret = func(ref cloud.SecretRef) (bool, error) {
		found, err := exists(ctx, from, "Secret", client.ObjectKey(ref))
		// A forbidden Secret is taken to exist, so that Unread says so once instead of a warning for each manifest.
		return found || apierrors.IsForbidden(err), s.tolerate(unreadSecrets, err)
	}
	for _, name := range namespaces {
		if err := s.readNamespace(ctx, from, name); err != nil {
			return nil, err
		}
	}
	for _, read := range []func(context.Context, client.Reader) error{
		s.readPlatform, s.readNodes, s.readPodBudgets, s.readPods,
	} {
		if err := read(ctx, from); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// exists reads only an object's metadata.
func exists(ctx context.Context, from client.Reader, kind string, key client.ObjectKey) (bool, error) {
	err := from.Get(ctx, key, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}})
	return err == nil, client.IgnoreNotFound(err)
}

// tolerate notes a forbidden read in Unread, and returns any other error.
func (s *Snapshot) tolerate(what Unread, err error) error {
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("read %s: %w", what.What, err)
	}
	if err != nil && !s.lacks(what) {
		s.Unread = append(s.Unread, what)
	}
	return nil
}

// unlessUnserved notes a kind without a CRD, and returns any other error.
func (s *Snapshot) unlessUnserved(kind string, err error) error {
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		s.unserved = append(s.unserved, kind)
		return nil
	}
	return err
}

func (s *Snapshot) readNamespace(ctx context.Context, from client.Reader, name string) (err error) {
	ns := &Namespace{}
	s.Namespaces[name] = ns
	// The ledger comes before the Machines, or a deletion could be missing from both.
	ledger := &corev1.ConfigMap{}
	if err = from.Get(ctx, client.ObjectKey{Namespace: name, Name: disruptionrules.LedgerName}, ledger); err != nil {
		ledger = nil
	}
	ns.Ledger = disruptionrules.Decode(name, ledger)
	if err := s.tolerate(unreadLedger, client.IgnoreNotFound(err)); err != nil {
		return err
	}
	if ns.Sets, err = census.List[*machinev1.MachineSet, machinev1.MachineSetList](ctx, from, name); err != nil {
		return fmt.Errorf("list MachineSets: %w", err)
	}
	if ns.Machines, err = census.List[*machinev1.Machine, machinev1.MachineList](ctx, from, name); err != nil {
		return fmt.Errorf("list Machines: %w", err)
	}
	ns.Policies, err = census.List[*v1alpha1.MachineSetPolicy, v1alpha1.MachineSetPolicyList](ctx, from, name)
	if err := s.unlessUnserved(policyKind, err); err != nil {
		return fmt.Errorf("list MachineSetPolicies: %w", err)
	}
	ns.Budgets, err = census.List[*v1alpha1.MachineDisruptionBudget, v1alpha1.MachineDisruptionBudgetList](
		ctx, from, name)
	if err := s.tolerate(unreadBudgets, s.unlessUnserved(budgetKind, err)); err != nil {
		return err
	}
	if len(ns.Sets)+len(ns.Machines) == 0 {
		// A user who may not read namespaces learns of a missing one from kubectl.
		found, err := exists(ctx, from, "Namespace", client.ObjectKey{Name: name})
		ns.absent = !found && err == nil
	}
	if !slices.ContainsFunc(ns.Machines, mapi.IsFailed) {
		return nil
	}
	ns.Checks, err = kube.HealthChecksFrom(ctx, from, name)
	return s.tolerate(unreadChecks, err)
}

func (s *Snapshot) readPlatform(ctx context.Context, from client.Reader) (err error) {
	s.Platform, err = kube.NewSource(from, true).Platform(ctx)
	if err == nil || s.Platform.OpenShift() {
		// What is read after the Infrastructure matters only to calls of the cloud.
		return nil
	}
	// Only OpenShift serves that kind, and its name for the cluster is in every set.
	for _, name := range slices.Sorted(maps.Keys(s.Namespaces)) {
		for _, set := range s.Namespaces[name].Sets {
			if id := set.Spec.Template.Labels[machinev1.MachineClusterIDLabel]; id != "" {
				s.Platform.InfrastructureName = id
			}
		}
	}
	return s.tolerate(unreadPlatform, err)
}

func (s *Snapshot) readNodes(ctx context.Context, from client.Reader) (err error) {
	s.Nodes, err = census.List[*corev1.Node, corev1.NodeList](ctx, from, "")
	return s.tolerate(unreadNodes, err)
}

func (s *Snapshot) readPodBudgets(ctx context.Context, from client.Reader) error {
	var list policyv1.PodDisruptionBudgetList
	err := from.List(ctx, &list)
	s.PodBudgets = list.Items
	return s.tolerate(unreadPodBudgets, err)
}

func (s *Snapshot) readPods(ctx context.Context, from client.Reader) error {
	return s.tolerate(unreadPods, kube.EachPod(ctx, from, func(pod *corev1.Pod) {
		pod.ManagedFields = nil
		s.Pods = append(s.Pods, &corev1.Pod{
			ObjectMeta: pod.ObjectMeta, Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName},
			Status: corev1.PodStatus{Phase: pod.Status.Phase, Conditions: pod.Status.Conditions},
		})
	}))
}
