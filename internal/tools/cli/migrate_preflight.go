package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// needsAPerson reports whether a reason of the Synchronized or HandedOver condition lasts until a person acts.
func needsAPerson(reason string) bool {
	return failedToConvert(reason) || slices.Contains([]string{
		conditions.HandOverBlocked, conditions.MirroringOff, conditions.ClusterAPINotInstalled,
		conditions.ClusterMissing, conditions.NoConverter, conditions.TwinConflict, conditions.UserDataMissing,
	}, reason)
}

func failedToConvert(reason string) bool {
	return slices.Contains([]string{
		conditions.FailedToConvertMAPIMachineToCAPI, conditions.FailedToConvertMAPIMachineSetToCAPI,
		conditions.FailedToConvertCAPIMachineToMAPI, conditions.FailedToConvertCAPIMachineSetToMAPI,
	}, reason)
}

// awaitsInstance reports whether either API is still launching a Machine's instance.
func awaitsInstance(m *machinev1.Machine) bool {
	if phase := mapi.Phase(m); phase != "" {
		return phase == machinev1.PhaseProvisioning
	}
	return conditions.Get(m.Status.Conditions, conditions.Synchronized).Status == corev1.ConditionTrue
}

// A preflightChecker finds what would block a hand-over. It writes nothing to the cluster.
type preflightChecker struct {
	client    client.Reader
	providers cloud.Providers
	context   convert.Context
	to        api
	// seen caches the objects that have been read, because a set's Machines all need the same ones.
	seen          map[objectRef][]byte
	drainsChecked bool
}

type objectRef struct {
	kind schema.GroupVersionKind
	key  client.ObjectKey
}

// check returns the blockers of one object's hand-over as errors, along with any warnings.
func (s *preflightChecker) check(ctx context.Context, m migratable) (found cloud.Findings, err error) {
	block := func(format string, args ...any) { found.Add(cloud.SeverityError, "", format, args...) }
	switch authoritativeAPI := m.authoritativeAPI(); {
	case m.requested() == "":
		block("this cluster's %s CRD has no spec.authoritativeAPI; "+
			"on OpenShift that takes the feature gate MachineAPIMigration", m.kind())
		return found, nil
	case authoritativeAPI == s.to.value || authoritativeAPI == authority.Migrating:
		// Cancelling a hand-over is never blocked.
		return nil, nil
	case m.object().GetDeletionTimestamp() != nil:
		block("it is being deleted")
	case m.machine == nil:
	case mapi.IsFailed(m.machine):
		block("it has failed, so delete it instead")
	case awaitsInstance(m.machine):
		block("it has no instance yet; wait until it is Provisioned")
	case s.to != machineAPI:
		// The controller makes these checks only after a hand-over is requested, so no condition shows them yet.
		if why := clusterapirules.HandOverBlocker(m.machine, s.providers, s.platform(ctx)); why != "" {
			block("%s", why)
		}
	}

	converted, err := s.convert(ctx, m)
	switch absent := meta.IsNoMatchError(err); {
	case errors.Is(err, errNoTwin), absent && s.to == machineAPI:
		return found, nil
	case absent:
		converted.Add(cloud.SeverityError, "", "Cluster API or its provider is not installed: %v", err)
	case apierrors.IsForbidden(err):
		found.Add(cloud.SeverityWarning, "",
			"Cluster API's objects cannot be read, so only the controller has checked them: %v", err)
	case err != nil:
		return nil, err
	}
	isError := func(f cloud.Finding) bool { return f.Severity == cloud.SeverityError }
	// With such an error, the controller writes no condition at all on an object that has not asked for a twin.
	unmirrorable := slices.ContainsFunc(converted, func(f cloud.Finding) bool {
		aboutWholeObject := f.Path == "" || strings.HasSuffix(f.Path, cloud.SpecPath+".kind")
		return isError(f) && aboutWholeObject
	})
	// The controller's condition overrules this command's conversion, because the controller knows its own
	// flags. Where both fail, the conversion's findings are shown, because a condition's message may be cut
	// short.
	sync, handedOver := m.condition(conditions.Synchronized), m.condition(conditions.HandedOver)
	switch {
	case sync.Status == corev1.ConditionTrue:
		converted = slices.DeleteFunc(converted, isError)
	case unmirrorable && sync.Reason != conditions.MirroringOff, converted.Err() != nil && failedToConvert(sync.Reason):
	case sync.Type == "":
		block("Muster is not mirroring it; start muster run with --cluster-api")
	case sync.Status == corev1.ConditionFalse:
		block("%s", sync.Message)
	}
	if handedOver.Reason == conditions.HandOverBlocked && found.Err() == nil && converted.Err() == nil {
		block("%s", handedOver.Message)
	}
	return append(found, converted...), nil
}

// platform returns the cluster's platform. It ignores an error in reading it, because convert reports that error.
func (s *preflightChecker) platform(ctx context.Context) cloud.Platform {
	if infra, _ := s.readInfrastructure(ctx); infra != nil {
		return platformOf(infra)
	}
	return s.context.Platform
}

func (s *preflightChecker) readInfrastructure(ctx context.Context) (*configv1.Infrastructure, error) {
	return readAs[configv1.Infrastructure](ctx, s, configv1.GroupVersion.WithKind("Infrastructure"), "", "cluster")
}

// errNoTwin marks an object that Cluster API never took. Such an object can always be handed back.
var errNoTwin = errors.New("it has no twin")

// convert runs the conversion that the hand-over needs, and returns its findings.
func (s *preflightChecker) convert(ctx context.Context, m migratable) (cloud.Findings, error) {
	c := s.context
	c.Namespace = cmp.Or(m.object().GetAnnotations()[clusterapirules.PairAnnotation], c.Namespace)
	infra, err := s.readInfrastructure(ctx)
	if infra != nil {
		c.Platform = platformOf(infra)
	} else if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	c, found := m.context(c, s.providers)
	switch {
	case c.Converter == nil && s.to == machineAPI:
		return nil, errNoTwin
	case c.Converter == nil:
		return found, nil
	}
	cluster, clusterErr := readAs[clusterv1.Cluster](ctx, s, clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind),
		c.Namespace, c.ClusterName)
	kind, name := c.Converter.InfraKinds().Cluster, c.ClusterName
	if cluster != nil {
		name = cmp.Or(cluster.Spec.InfrastructureRef.Name, name)
	}
	c.InfraCluster, err = readAs[convert.Infra](ctx, s, kind, c.Namespace, name)
	if s.to == machineAPI {
		return s.convertBack(ctx, m, c)
	}
	_, found = m.toCAPI(c)
	switch err := cmp.Or(clusterErr, err); {
	case err != nil:
		return found, err
	case cluster == nil:
		found.Add(cloud.SeverityError, "", "Cluster %s/%s does not exist", c.Namespace, c.ClusterName)
	case c.InfraCluster == nil:
		found.Add(cloud.SeverityError, "", "Cluster %s/%s has no %s", c.Namespace, c.ClusterName, kind.Kind)
	case !s.drainsChecked:
		s.drainsChecked = true
		return s.checkDrains(ctx, c, found)
	}
	return found, nil
}

func (s *preflightChecker) checkDrains(
	ctx context.Context, c convert.Context, found cloud.Findings,
) (cloud.Findings, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("MachineList"))
	err := s.client.List(ctx, list, client.InNamespace(c.Namespace),
		client.MatchingLabels{clusterv1.ClusterNameLabel: c.ClusterName})
	// This is Cluster API's own test, which looks at nothing but its label.
	labelled := func(m unstructured.Unstructured) bool {
		_, ok := m.GetLabels()[clusterv1.MachineControlPlaneLabel]
		return ok
	}
	if err == nil && !slices.ContainsFunc(list.Items, labelled) {
		found.Add(cloud.SeverityWarning, "",
			"Cluster API neither drains nor deletes Nodes while its Cluster has no Machine labelled %s",
			clusterv1.MachineControlPlaneLabel)
	}
	return found, err
}

func (s *preflightChecker) convertBack(
	ctx context.Context, m migratable, c convert.Context,
) (found cloud.Findings, err error) {
	kind := clusterv1.GroupVersion.WithKind(m.kind())
	kinds := c.Converter.InfraKinds()
	if m.set != nil {
		twin, err := readAs[clusterv1.MachineSet](ctx, s, kind, c.Namespace, m.set.Name)
		if twin == nil {
			return nil, cmp.Or(err, errNoTwin)
		}
		template, err := readAs[convert.Infra](ctx, s, kinds.Template, c.Namespace,
			twin.Spec.Template.Spec.InfrastructureRef.Name)
		if err == nil {
			_, found = c.SetFromCAPI(twin, template, m.set)
		}
		return found, err
	}
	twin, err := readAs[clusterv1.Machine](ctx, s, kind, c.Namespace, m.machine.Name)
	if twin == nil {
		return nil, cmp.Or(err, errNoTwin)
	}
	infra, err := readAs[convert.Infra](ctx, s, kinds.Machine, c.Namespace, twin.Spec.InfrastructureRef.Name)
	if err == nil {
		_, found = c.MachineFromCAPI(twin, infra, m.machine)
	}
	return found, err
}

// readAs reads an object of a kind that the client's scheme need not know. It returns nil if there is no such object.
func readAs[T any](
	ctx context.Context, s *preflightChecker, kind schema.GroupVersionKind, namespace, name string,
) (object *T, err error) {
	ref := objectRef{kind, client.ObjectKey{Namespace: namespace, Name: name}}
	raw, seen := s.seen[ref]
	if !seen && name != "" {
		o := &unstructured.Unstructured{}
		o.SetGroupVersionKind(kind)
		err = s.client.Get(ctx, ref.key, o)
		if err == nil {
			raw, err = o.MarshalJSON()
		}
		objectMissing := apierrors.IsNotFound(err) && !meta.IsNoMatchError(err)
		if err != nil && !objectMissing {
			return nil, err
		}
		s.seen[ref] = raw
	}
	if raw == nil {
		return nil, nil
	}
	err = json.Unmarshal(raw, &object)
	return object, err
}
