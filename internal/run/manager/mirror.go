package manager

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	clusterapicontroller "github.com/muster/muster/internal/clusterapi/controller"
	"github.com/muster/muster/internal/clusterapi/convert"
	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/run/kube"
)

// ClusterAPIOptions say whether, and where, Machines are mirrored.
type ClusterAPIOptions struct{ clusterapirules.Config }

func (o *ClusterAPIOptions) addFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.Enabled, "cluster-api", false,
		"mirror the Machines and MachineSets of --namespace (or else "+originalNamespace+") to Cluster API, "+
			"and hand them over on request")
	f.StringVar(&o.Namespace, "cluster-api-namespace", convert.DefaultNamespace, "namespace of Cluster API's objects")
	f.StringVar(&o.Credentials, "cluster-api-credentials", "",
		"credentials Secret that Cluster API's cloud identity stands for (default: the cloud's usual one)")
}

func (o ClusterAPIOptions) validate() error {
	if !o.Enabled {
		return nil
	}
	if problems := validation.IsDNS1123Label(o.Namespace); len(problems) > 0 {
		return fmt.Errorf("--cluster-api-namespace %q: %s", o.Namespace, problems[0])
	}
	if o.Namespace == o.MachineNamespace {
		return fmt.Errorf("--cluster-api-namespace must differ from %s, the namespace that is mirrored: "+
			"each API needs a user-data Secret of the same name", o.MachineNamespace)
	}
	return nil
}

// addMirrors runs the mirror controllers even with mirroring off, because a Machine that asks for
// Cluster API must be told why nothing happens.
func (p *process) addMirrors() error {
	o := p.ClusterAPI
	o.MachineNamespace = cmp.Or(p.Namespace, originalNamespace)
	if err := o.validate(); err != nil {
		return err
	}
	twins := kube.NewTwins(p.cluster, o.Namespace, p.Providers.Converters())
	maps.Copy(p.feeds, twins.Feeds())
	r := &clusterapicontroller.Reconciler{
		Cache: kube.TwinReader{Of: twins}, Fresh: kube.TwinReader{Of: twins, Fresh: true}, API: twins,
		Config: o.Config, Providers: p.Providers, Now: p.scheduler.Now,
	}
	return p.run(r.Controllers(p.cluster)...)
}
