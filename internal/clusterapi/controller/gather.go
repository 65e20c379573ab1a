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

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/run/loop"
)

// A gathering reads one pair from one Reader.
type gathering struct {
	*Reconciler
	ctx  context.Context
	from Reader
	// fresh is true when from is the API server, and false when it is a cache.
	fresh bool

	// err fails the pass. Once it is set, the pair is incomplete and must not be used.
	err error
	// unreadable is a lasting failure to read the pair's Cluster API objects. It does not fail the
	// pass: the rules report it in a condition, and take nothing to be absent.
	unreadable error
}

// readOrNil returns nil for an object that does not exist. Any other error fails the pass.
func readOrNil[T any](g *gathering, read func() (T, error)) (none T) {
	if g.err != nil {
		return none
	}
	value, err := read()
	if err != nil && !apierrors.IsNotFound(err) {
		g.err = err
	}
	return value
}

// readClusterAPI is readOrNil for Cluster API's objects, whose CRD or permission may be missing.
func readClusterAPI[T any](g *gathering, read func() (T, error)) (none T) {
	if g.err != nil || g.unreadable != nil {
		return none
	}
	value, err := read()
	if err != nil {
		g.recordClusterAPIError(err)
		return none
	}
	return value
}

func (g *gathering) recordClusterAPIError(err error) {
	switch {
	case err == nil, apierrors.IsNotFound(err):
	case lasting(err):
		g.unreadable = cmp.Or(g.unreadable, err)
	default:
		g.err = cmp.Or(g.err, err)
	}
}

// lasting reports whether a read will go on failing until somebody installs a CRD or grants a role.
func lasting(err error) bool { return meta.IsNoMatchError(err) || loop.Refused(err) }

// machinePair reads the twin and its InfraMachine before the Machine. Package rules depends on that order.
func (g *gathering) machinePair(key types.NamespacedName) rules.MachinePair {
	in := rules.MachinePair{Environment: g.environment(key)}
	readMachine := func() (*machinev1.Machine, error) { return g.from.Machine(g.ctx, key) }
	if !g.Config.Covers(key.Namespace) {
		in.Machine = readOrNil(g, readMachine)
		return in
	}
	in.Twin = readClusterAPI(g, func() (*clusterv1.Machine, error) { return g.from.Twin(g.ctx, key.Name) })
	if in.Twin != nil {
		in.Infra = g.referencedInfraMachine(in.Twin)
		in.Machine = readOrNil(g, readMachine)
	} else {
		// Only the Machine can say which cloud the pair is on, and it must be read last.
		reads := g.infraMachinesNamed(key.Name)
		in.Machine = readOrNil(g, readMachine)
		in.Infra = g.infraMachineWithoutTwin(reads, in.References().Converter, in.Machine != nil)
	}
	in.Sets = map[string]rules.Sets{}
	for _, name := range in.SetNames() {
		in.Sets[name] = g.sets(types.NamespacedName{Namespace: key.Namespace, Name: name})
	}
	switch m := in.Machine; {
	case m == nil:
	case in.Twin == nil && m.Spec.ProviderID != nil:
		in.SameProviderID = g.othersWithProviderID(m)
	case in.Twin != nil && g.fresh:
		in.APIBeingRemoved = g.apiBeingRemoved(m, in.Twin)
	}
	g.readReferences(&in.Environment, in.References())
	return in
}

func (g *gathering) referencedInfraMachine(twin *clusterv1.Machine) *convert.Infra {
	ref := twin.Spec.InfrastructureRef
	for _, c := range g.Providers.Converters() {
		if kind := c.InfraKinds().Machine; kind.GroupKind() == ref.GroupKind() {
			return readClusterAPI(g, func() (*convert.Infra, error) { return g.from.Infra(g.ctx, kind, ref.Name) })
		}
	}
	return nil
}

// An infraRead is the outcome of reading one cloud's InfraMachines or templates.
type infraRead struct {
	kinds cloud.InfraKinds
	found []*convert.Infra
	err   error
}

// infraReads has a read for each cloud. An InfraMachine or a template can outlive everything that
// says which cloud it is on, so the only way to find it is to look in every cloud's kind.
type infraReads []infraRead

func (g *gathering) readEveryCloud(read func(cloud.InfraKinds) ([]*convert.Infra, error)) (reads infraReads) {
	if g.err != nil || g.unreadable != nil {
		return nil
	}
	for _, c := range g.Providers.Converters() {
		r := infraRead{kinds: c.InfraKinds()}
		if found, err := read(r.kinds); !apierrors.IsNotFound(err) {
			r.found, r.err = found, err
		}
		reads = append(reads, r)
	}
	return reads
}

// of returns the read of a converter's cloud. It is empty for a nil converter.
func (reads infraReads) of(converter cloud.Converter) infraRead {
	for _, r := range reads {
		if converter != nil && r.kinds == converter.InfraKinds() {
			return r
		}
	}
	return infraRead{}
}

// found returns the objects of every read that succeeded.
func (reads infraReads) found() (all []*convert.Infra) {
	for _, r := range reads {
		if r.err == nil {
			all = append(all, r.found...)
		}
	}
	return all
}

// passingError returns an error that a retry may cure, or nil. It is for a pair of which nothing
// has been found: a leftover may be behind the failed read, and no event would bring another pass.
func (reads infraReads) passingError() error {
	for _, r := range reads {
		if r.err != nil && !lasting(r.err) {
			return r.err
		}
	}
	return nil
}

func (g *gathering) infraMachinesNamed(name string) infraReads {
	return g.readEveryCloud(func(kinds cloud.InfraKinds) ([]*convert.Infra, error) {
		infra, err := g.from.Infra(g.ctx, kinds.Machine, name)
		if err != nil {
			return nil, err
		}
		return []*convert.Infra{infra}, nil
	})
}

// infraMachineWithoutTwin returns the InfraMachine of the pair's own cloud, or else one that Muster
// left behind in any cloud, or nil.
//
// Only a failed read of the pair's own cloud counts against the pair, because a cluster usually has
// one cloud's CRDs and no other's. That is safe: the rules can do nothing with another cloud's object
// but clear it away, which waits until the object can be read.
func (g *gathering) infraMachineWithoutTwin(reads infraReads, own cloud.Converter, machineExists bool) *convert.Infra {
	ownRead := reads.of(own)
	g.recordClusterAPIError(ownRead.err)
	if len(ownRead.found) > 0 {
		return ownRead.found[0]
	}
	for _, infra := range reads.found() {
		if g.Config.Marked(infra) {
			return infra
		}
	}
	if !machineExists {
		g.err = cmp.Or(g.err, reads.passingError())
	}
	return nil
}

func (g *gathering) othersWithProviderID(m *machinev1.Machine) (names []string) {
	machines := readOrNil(g, func() ([]*machinev1.Machine, error) {
		return g.API.MachinesWithProviderID(g.ctx, *m.Spec.ProviderID)
	})
	for _, other := range machines {
		if other.Namespace != m.Namespace || other.Name != m.Name {
			names = append(names, other.Namespace+"/"+other.Name)
		}
	}
	slices.Sort(names)
	return names
}

// apiBeingRemoved asks the API server only when one side's deletion is about to be passed on to the other.
func (g *gathering) apiBeingRemoved(m *machinev1.Machine, twin *clusterv1.Machine) bool {
	var deleted rules.Object
	switch {
	case twin.DeletionTimestamp == nil && m.DeletionTimestamp != nil && !authority.OfMachine(m).Ours():
		deleted = m
	case twin.DeletionTimestamp != nil && m.DeletionTimestamp == nil:
		deleted = twin
	default:
		return false
	}
	return readOrNil(g, func() (bool, error) { return g.API.NamespaceOrCRDDeleted(g.ctx, deleted) })
}

func (g *gathering) sets(key types.NamespacedName) (s rules.Sets) {
	if g.Config.Covers(key.Namespace) {
		s.Twin = readClusterAPI(g, func() (*clusterv1.MachineSet, error) { return g.from.TwinSet(g.ctx, key.Name) })
	}
	s.Set = readOrNil(g, func() (*machinev1.MachineSet, error) { return g.from.MachineSet(g.ctx, key) })
	return s
}

func (g *gathering) setPair(key types.NamespacedName) rules.SetPair {
	in := rules.SetPair{Environment: g.environment(key), Sets: g.sets(key)}
	if !g.Config.Covers(key.Namespace) {
		return in
	}
	own := in.References().Converter
	in.Templates = g.templatesMadeFor(key.Name, own, in.Set != nil || in.Twin != nil)
	if in.Twin != nil && own != nil {
		kind, ref := own.InfraKinds().Template, in.Twin.Spec.Template.Spec.InfrastructureRef
		if kind.GroupKind() == ref.GroupKind() {
			in.Template = readClusterAPI(g, func() (*convert.Infra, error) {
				return g.from.Infra(g.ctx, kind, ref.Name)
			})
		}
	}
	if in.NeedsMembers() {
		in.Twins = readClusterAPI(g, func() ([]*clusterv1.Machine, error) { return g.from.AllTwins(g.ctx) })
		in.Machines = readOrNil(g, func() ([]*machinev1.Machine, error) {
			return g.from.AllMachines(g.ctx, key.Namespace)
		})
	}
	g.readReferences(&in.Environment, in.References())
	return in
}

// templatesMadeFor returns a set's templates in every cloud that can be read. As for an
// InfraMachine, only a failed read of the pair's own cloud counts against the pair.
func (g *gathering) templatesMadeFor(set string, own cloud.Converter, eitherSetExists bool) []*convert.Infra {
	madeForSet := map[string]string{convert.TemplateSetLabel: convert.NameLabel(set)}
	reads := g.readEveryCloud(func(kinds cloud.InfraKinds) ([]*convert.Infra, error) {
		return g.from.Infras(g.ctx, kinds.Template, madeForSet)
	})
	g.recordClusterAPIError(reads.of(own).err)
	templates := reads.found()
	if !eitherSetExists && len(templates) == 0 {
		g.err = cmp.Or(g.err, reads.passingError())
	}
	return templates
}

func (g *gathering) environment(key types.NamespacedName) rules.Environment {
	env := rules.Environment{Config: g.Config, Now: g.Now(), Providers: g.Providers}
	if g.Config.Covers(key.Namespace) {
		env.Platform, g.err = g.API.Platform(g.ctx)
	}
	return env
}

// readReferences adds the objects that a pair refers to. It is a gathering's last step, so it
// also passes on whether any of Cluster API's objects were unreadable.
func (g *gathering) readReferences(env *rules.Environment, refs rules.References) {
	defer func() { env.Unreadable = g.unreadable }()
	if refs.Converter == nil || refs.Cluster == "" {
		return
	}
	env.Cluster = readClusterAPI(g, func() (*clusterv1.Cluster, error) { return g.from.Cluster(g.ctx, refs.Cluster) })
	if env.Cluster != nil {
		name := cmp.Or(env.Cluster.Spec.InfrastructureRef.Name, refs.Cluster)
		env.InfraCluster = readClusterAPI(g, func() (*convert.Infra, error) {
			return g.from.Infra(g.ctx, refs.Converter.InfraKinds().Cluster, name)
		})
	}
	if refs.UserData == "" {
		return
	}
	env.NoControlPlane = !readOrNil(g, func() (bool, error) { return g.API.HasControlPlane(g.ctx, refs.Cluster) })
	secret := func(namespace string) *corev1.Secret {
		return readOrNil(g, func() (*corev1.Secret, error) {
			found, err := g.API.UserData(g.ctx, types.NamespacedName{Namespace: namespace, Name: refs.UserData})
			if err != nil && loop.Refused(err) {
				env.UserData.Unreadable = err
				return nil, nil
			}
			return found, err
		})
	}
	env.UserData.Copy = secret(g.Config.Namespace)
	env.UserData.Source = secret(g.Config.MachineNamespace)
}
