package controller

import (
	"cmp"
	"context"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/mapi/authority"
)

// A gathering observes one pair from one Reader. After an error, what it returns is of no use.
type gathering struct {
	*Reconciler
	ctx   context.Context
	from  Reader
	fresh bool

	err error
	// unreadable is a lasting failure to read Cluster API, which is for the pair to report.
	unreadable error
}

// ours reads the Machine API. What does not exist is nil.
func ours[T any](g *gathering, read func() (T, error)) (none T) {
	if g.err != nil {
		return none
	}
	value, err := read()
	if err != nil && !apierrors.IsNotFound(err) {
		g.err = err
	}
	return value
}

// theirs reads Cluster API.
func theirs[T any](g *gathering, read func() (T, error)) T {
	return ours(g, func() (none T, _ error) {
		if g.unreadable != nil {
			return none, nil
		}
		value, err := read()
		if err != nil && (meta.IsNoMatchError(err) || refused(err)) {
			g.unreadable = err
			return none, nil
		}
		return value, err
	})
}

// machinePair reads the twin's parts before the Machine, which package mirror depends on.
func (g *gathering) machinePair(key types.NamespacedName) rules.MachinePair {
	ctx, from := g.ctx, g.from
	in := rules.MachinePair{Scene: g.scene(key)}
	covered := g.Config.Covers(key.Namespace)
	if covered {
		in.Twin = theirs(g, func() (*clusterv1.Machine, error) { return from.Twin(ctx, key.Name) })
		in.Infra = g.infraMachine(key.Name, in.Twin)
	}
	in.Machine = ours(g, func() (*machinev1.Machine, error) { return from.Machine(ctx, key) })
	if !covered {
		return in
	}
	in.Sets = map[string]rules.Sets{}
	for _, name := range in.SetNames() {
		in.Sets[name] = g.sets(types.NamespacedName{Namespace: key.Namespace, Name: name})
	}
	switch m, twin := in.Machine, in.Twin; {
	case m == nil:
	case twin == nil && m.Spec.ProviderID != nil:
		in.Rivals = g.rivals(m)
	case twin == nil || !g.fresh:
	case twin.DeletionTimestamp == nil && m.DeletionTimestamp != nil && !authority.OfMachine(m).Ours():
		in.Dismantled = ours(g, func() (bool, error) { return g.API.Dismantled(ctx, m) })
	case twin.DeletionTimestamp != nil && m.DeletionTimestamp == nil:
		in.Dismantled = ours(g, func() (bool, error) { return g.API.Dismantled(ctx, twin) })
	}
	g.surroundings(&in.Scene, in.Setting())
	return in
}

// infraMachine looks for one that outlived its twin too.
func (g *gathering) infraMachine(name string, twin *clusterv1.Machine) *convert.Infra {
	for _, c := range g.Providers.Converters() {
		kind := c.InfraKinds().Machine
		if twin != nil {
			if twin.Spec.InfrastructureRef.GroupKind() != kind.GroupKind() {
				continue
			}
			name = twin.Spec.InfrastructureRef.Name
		}
		if infra := theirs(g, func() (*convert.Infra, error) { return g.from.Infra(g.ctx, kind, name) }); infra != nil {
			return infra
		}
	}
	return nil
}

func (g *gathering) rivals(m *machinev1.Machine) (names []string) {
	for _, other := range ours(g, func() ([]*machinev1.Machine, error) {
		return g.API.MachinesWithProviderID(g.ctx, *m.Spec.ProviderID)
	}) {
		if other.Namespace != m.Namespace || other.Name != m.Name {
			names = append(names, other.Namespace+"/"+other.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (g *gathering) sets(key types.NamespacedName) (s rules.Sets) {
	if g.Config.Covers(key.Namespace) {
		s.Twin = theirs(g, func() (*clusterv1.MachineSet, error) { return g.from.TwinSet(g.ctx, key.Name) })
	}
	s.Set = ours(g, func() (*machinev1.MachineSet, error) { return g.from.MachineSet(g.ctx, key) })
	return s
}

func (g *gathering) setPair(key types.NamespacedName) rules.SetPair {
	ctx, from := g.ctx, g.from
	in := rules.SetPair{Scene: g.scene(key), Sets: g.sets(key)}
	if !g.Config.Covers(key.Namespace) {
		return in
	}
	for _, c := range g.Providers.Converters() {
		kind := c.InfraKinds().Template
		in.Templates = append(in.Templates, theirs(g, func() ([]*convert.Infra, error) {
			return from.Infras(ctx, kind, map[string]string{convert.TemplateSetLabel: convert.NameLabel(key.Name)})
		})...)
		if in.Twin != nil && in.Twin.Spec.Template.Spec.InfrastructureRef.GroupKind() == kind.GroupKind() {
			in.Template = theirs(g, func() (*convert.Infra, error) {
				return from.Infra(ctx, kind, in.Twin.Spec.Template.Spec.InfrastructureRef.Name)
			})
		}
	}
	if in.NeedsMembers() {
		in.Twins = theirs(g, func() ([]*clusterv1.Machine, error) { return from.AllTwins(ctx) })
		in.Machines = ours(g, func() ([]*machinev1.Machine, error) { return from.AllMachines(ctx, key.Namespace) })
	}
	g.surroundings(&in.Scene, in.Setting())
	return in
}

func (g *gathering) scene(key types.NamespacedName) rules.Scene {
	s := rules.Scene{Config: g.Config, Now: g.Now(), Providers: g.Providers}
	if g.Config.Covers(key.Namespace) {
		s.Platform, g.err = g.API.Platform(g.ctx)
	}
	return s
}

func (g *gathering) surroundings(s *rules.Scene, setting rules.Setting) {
	defer func() { s.Unreadable = g.unreadable }()
	if setting.Converter == nil || setting.Cluster == "" {
		return
	}
	ctx := g.ctx
	s.Cluster = theirs(g, func() (*clusterv1.Cluster, error) { return g.from.Cluster(ctx, setting.Cluster) })
	if s.Cluster != nil {
		name := cmp.Or(s.Cluster.Spec.InfrastructureRef.Name, setting.Cluster)
		s.InfraCluster = theirs(g, func() (*convert.Infra, error) {
			return g.from.Infra(ctx, setting.Converter.InfraKinds().Cluster, name)
		})
	}
	if setting.UserData == "" {
		return
	}
	s.Undrained = !ours(g, func() (bool, error) { return g.API.HasControlPlane(ctx, setting.Cluster) })
	secret := func(namespace string) *corev1.Secret {
		return ours(g, func() (*corev1.Secret, error) {
			found, err := g.API.UserData(ctx, types.NamespacedName{Namespace: namespace, Name: setting.UserData})
			if err != nil && refused(err) {
				s.UserData.Unreadable = err
				return nil, nil
			}
			return found, err
		})
	}
	s.UserData.Copy, s.UserData.Original = secret(g.Config.Namespace), secret(g.Config.MachineNamespace)
}
