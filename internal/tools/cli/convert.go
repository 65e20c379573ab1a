package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/lint"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// A conversion turns users' files into Cluster API's manifests.
type conversion struct {
	providers cloud.Providers
	// context has what the flags and the files say about the cluster.
	context  convert.Context
	clusters []*convert.Infra

	sources  []yamlfile.Object
	findings []lint.Finding
	results  []metav1.Object
}

func newConvert() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert -f FILE|DIR|-...",
		Short: "Print Machines and MachineSets as Cluster API manifests, without a cluster",
		Long: `Print Machines and MachineSets as Cluster API manifests, without a cluster. If the
files also hold OpenShift's Infrastructure or the AWSCluster, the conversion uses them.

Whatever cannot be carried is named on standard error, and then nothing is printed.
The exit status is 0 when there are at most warnings, 1 when something blocks, and 2
when a file could not be opened or holds nothing to convert.`,
		Example: `  muster convert -f machineset.yaml
  oc get machinesets.machine.openshift.io -o yaml | muster convert -f -`,
	}
	v := conversion{providers: providers.All(os.Getenv)}
	output := addOutputFlag(cmd, "yaml", "json")
	f := cmd.Flags()
	flagged := f.StringArrayP("filename", "f", nil, "a `file` to convert, as kubectl names one")
	f.StringVar(&v.context.ClusterName, "cluster-name", "",
		"the `name` of the Cluster (default: the Infrastructure's, or the Machine's cluster label)")
	addTwinFlags(cmd, &v.context)
	return asCheck(cmd, func(cmd *cobra.Command, args []string) (failed bool, err error) {
		files := slices.Concat(*flagged, args)
		if len(files) == 0 {
			return false, errors.New("name a file or a folder with -f, or - for standard input")
		}
		unreadable := v.convertFiles(cmd, files)
		notes := newScreen(cmd.ErrOrStderr())
		for _, finding := range v.findings {
			notes.write(finding.String() + "\n")
			failed = failed || finding.Severity == cloud.SeverityError
		}
		switch {
		case failed || unreadable != nil:
			return failed, unreadable
		case len(v.results) == 0:
			return false, errors.New("found no Machine or MachineSet of machine.openshift.io")
		}
		return false, v.print(newScreen(cmd.OutOrStdout()), output)
	})
}

// addTwinFlags adds the flags that must have the same values as those of muster run.
func addTwinFlags(cmd *cobra.Command, c *convert.Context) {
	f := cmd.Flags()
	f.StringVar(&c.Namespace, "cluster-api-namespace", convert.DefaultNamespace, "Cluster API's `namespace`")
	f.StringVar(&c.Credentials, "cluster-api-credentials", "",
		"the credentials `Secret` that Cluster API's identity stands for (default: the cloud's usual one)")
}

// convertFiles converts the files' Machines and MachineSets, and returns an error for files that cannot be
// read. It lints the files too, because a field that decoding drops would otherwise go unmentioned.
func (v *conversion) convertFiles(cmd *cobra.Command, files []string) error {
	checked, unreadable := lint.Run(func(yield func(yamlfile.Object, error) bool) {
		for o, err := range readManifests(cmd, files) {
			source := err == nil && isMachineOrSet(o)
			if source {
				v.sources = append(v.sources, o)
			} else if err == nil {
				err = v.readClusterFacts(o)
			}
			forLint := source || err != nil
			if forLint && !yield(o, err) {
				return
			}
		}
	}, v.providers)

	// Findings are matched by position, so that the conversion and the linter do not report the same thing twice.
	type position struct {
		file, name, path string
		line             int
	}
	reported := map[position]cloud.Severity{}
	for _, o := range v.sources {
		lines := o.Lines()
		for _, found := range v.convert(o) {
			v.addFinding(o, lines, found)
			reported[position{o.File, o.Name(), found.Path, lines.Of(found.Path)}] = found.Severity
		}
	}
	for _, found := range checked.Findings {
		before := reported[position{found.File, found.Name, found.Path, found.Line}]
		if before != cloud.SeverityError && before != found.Severity {
			v.findings = append(v.findings, found)
		}
	}
	slices.SortStableFunc(v.findings, func(a, b lint.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return unreadable
}

func isMachineOrSet(o yamlfile.Object) bool {
	return o.IntendedKind() == machineResource.kind || o.IntendedKind() == setResource.kind
}

func (v *conversion) addFinding(o yamlfile.Object, lines *yamlfile.Lines, f cloud.Finding) {
	v.findings = append(v.findings, lint.Finding{
		File: o.File, Line: lines.Of(cmp.Or(f.Path, "kind")), Severity: f.Severity, Kind: o.Kind, Name: o.Name(),
		Path: f.Path, Message: f.Message,
	})
}

// readClusterFacts takes what an object of another kind says about the cluster.
func (v *conversion) readClusterFacts(o yamlfile.Object) error {
	if o.GroupKind() == configv1.GroupVersion.WithKind("Infrastructure").GroupKind() {
		var infra configv1.Infrastructure
		err := o.Decode(&infra)
		v.context.Platform = platformOf(&infra)
		return err
	}
	if slices.ContainsFunc(v.providers.Converters(), func(c cloud.Converter) bool {
		return c.InfraKinds().Cluster.GroupKind() == o.GroupKind()
	}) {
		cluster := new(convert.Infra)
		v.clusters = append(v.clusters, cluster)
		return o.Decode(cluster)
	}
	v.addFinding(o, o.Lines(), cloud.Finding{Severity: cloud.SeverityWarning,
		Message: "is left out; only the Machine API's Machines and MachineSets are converted"})
	return nil
}

func platformOf(infra *configv1.Infrastructure) cloud.Platform {
	return cloud.Platform{InfrastructureName: infra.Status.InfrastructureName,
		Status: ptr.Deref(infra.Status.PlatformStatus, configv1.PlatformStatus{})}
}

func (v *conversion) convert(o yamlfile.Object) (found cloud.Findings) {
	m := migratable{set: &machinev1.MachineSet{}}
	if o.IntendedKind() == machineResource.kind {
		m = migratable{machine: &machinev1.Machine{}}
	}
	if fault, ok := errors.AsType[*yamlfile.Error](o.Decode(m.object())); ok {
		v.findings = append(v.findings,
			lint.Finding{File: fault.File, Line: fault.Line, Severity: cloud.SeverityError, Message: fault.Message})
		return nil
	}
	c, found := m.context(v.context, v.providers)
	if m.object().GetName() == "" {
		found.Add(cloud.SeverityError, "metadata.name",
			"required, because the converted objects refer to each other by name")
	}
	if found.Err() != nil {
		return found
	}
	isOwnCluster := func(cluster *convert.Infra) bool { return cluster.Name == c.ClusterName }
	if n := slices.IndexFunc(v.clusters, isOwnCluster); n >= 0 {
		c.InfraCluster = v.clusters[n]
	}
	objects, found := m.toCAPI(c)
	hasInstance := m.machine != nil && mapi.ProviderID(m.machine) != ""
	// The copy of a live object must be paused, or applying it would give its instances a second authority.
	live := m.object().GetUID() != "" || hasInstance
	if live {
		found.Add(cloud.SeverityWarning, "",
			"comes from a cluster, so its copy is paused; hand it over with muster migrate")
	}
	for _, object := range objects {
		if annotations := object.GetAnnotations(); annotations != nil {
			delete(annotations, convert.KeysAnnotation)
			if live {
				annotations[convert.PausedAnnotation] = ""
			}
		}
	}
	v.results = append(v.results, objects...)
	return found
}

func (v *conversion) print(out *screen, output *outputFlag) error {
	if output.format == "json" {
		return output.encode(out, struct {
			metav1.TypeMeta `json:",inline"`
			Items           []metav1.Object `json:"items"`
		}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, v.results})
	}
	output.format = "yaml"
	for _, object := range v.results {
		out.write("---\n")
		if err := output.encode(out, object); err != nil {
			return fmt.Errorf("print %s: %w", object.GetName(), err)
		}
	}
	return nil
}
