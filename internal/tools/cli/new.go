package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud/providers"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/tools/newset"
	"github.com/muster/muster/internal/tools/yamlfile"
)

func newNew() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "new",
		Short: "Print a manifest to start from",
		// With these, cobra passes a wrong kind on, whatever flags follow it.
		Args:               cobra.ArbitraryArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return errors.New(asInvoked(cmd, "say what to make: the only choice is `muster new machineset`"))
		},
	}
	cmd.AddCommand(newNewSet())
	return cmd
}

type newSetOptions struct {
	request     newset.Request
	cluster     *clusterFlags
	cloud, from string
	files       []string
}

func newNewSet() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "machineset [NAME] (--cloud CLOUD | --from SET | -f FILE)",
		Aliases: []string{"set", "ms"},
		Short:   "Print a new MachineSet, or a copy of one",
		Long: `Print a new MachineSet. Nothing in the cluster changes until you apply it.

With --cloud, print a commented set with placeholders to fill in. This needs no cluster.

With --from, copy a set of the cluster, or of the files that -f names. The copy gets a
selector and labels of its own, so that neither set selects the other's Machines. Notes
on what changed go to standard error.`,
		Example: `  muster new machineset worker-a --cloud aws > worker-a.yaml
  muster new machineset worker-b --from worker-a --replicas 0 | kubectl apply -f -
  muster new machineset worker-b -f worker-a.yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	o := newSetOptions{request: newset.Request{Providers: providers.All(os.Getenv)}}
	o.cluster = addClusterFlags(cmd, false)
	f := cmd.Flags()
	f.StringVar(&o.cloud, "cloud", "", "start a set for this cloud: "+o.request.Providers.Names())
	f.StringVar(&o.from, "from", "", "copy this `set`")
	f.StringArrayVarP(&o.files, "filename", "f", nil, "copy a set from this `file`, and not from the cluster")
	replicas := f.Int32("replicas", 0, "the number of Machines (default: 1, or as many as the copied set has)")
	var clouds []string
	for _, p := range o.request.Providers {
		clouds = append(clouds, p.Traits().Name)
	}
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("cloud", cobra.FixedCompletions(clouds, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("from",
		func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
			return setResource.completions(o.cluster, nil, prefix)
		})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			o.request.Name = args[0]
		}
		if f.Changed("replicas") {
			o.request.Replicas = replicas
		}
		switch copying := o.from != "" || len(o.files) > 0; {
		case *replicas < 0 || *replicas > machinesetrules.MaxReplicas:
			return fmt.Errorf("--replicas must be from 0 to %d", machinesetrules.MaxReplicas)
		case copying && o.cloud != "":
			return errors.New("--cloud cannot be used with --from or -f, because a copy keeps its source's cloud")
		case copying && o.request.Name == "":
			return errors.New(asInvoked(cmd, "name the copy, as in `muster new machineset NAME --from SET`"))
		case copying:
			return o.printCopy(cmd)
		case o.cloud == "":
			return fmt.Errorf("pass --cloud with %s, or --from with a set to copy", o.request.Providers.Names())
		}
		text, err := o.request.Starter(o.cloud, cmp.Or(o.cluster.name, defaultNamespace))
		if err != nil {
			return err
		}
		out := newScreen(cmd.OutOrStdout())
		out.write(text)
		return out.err
	}
	return cmd
}

// A copySource is the set to copy, with what is known about its surroundings.
type copySource struct {
	set    *unstructured.Unstructured
	others []*machinev1.MachineSet
	notes  []string
}

func (o *newSetOptions) printCopy(cmd *cobra.Command) (err error) {
	var source copySource
	if o.from != "" {
		if o.from, err = setResource.nameIn([]string{o.from}); err != nil {
			return fmt.Errorf("--from must %w; for a file, use -f", err)
		}
	}
	if len(o.files) > 0 {
		source, err = o.sourceInFiles(cmd)
	} else {
		source, err = o.sourceInCluster(cmd.Context())
	}
	if err != nil {
		return err
	}
	copied, err := o.request.Copy(source.set, source.others)
	if err != nil {
		return err
	}
	notes := newScreen(cmd.ErrOrStderr())
	for _, note := range append(copied.Notes, source.notes...) {
		notes.line(plainSpan("%s", asInvoked(cmd, note)))
	}
	return (&outputFlag{format: "yaml"}).encode(newScreen(cmd.OutOrStdout()), copied.Manifest.Object)
}

func (o *newSetOptions) sourceInCluster(ctx context.Context) (source copySource, err error) {
	defer func() {
		if _, notAFile := os.Stat(o.from); err != nil && notAFile == nil {
			err = fmt.Errorf("%w; to copy from the file %s, use -f", err, o.from)
		}
	}()
	c, namespace, err := o.cluster.open()
	if err != nil {
		return source, err
	}
	source.set = &unstructured.Unstructured{}
	source.set.SetGroupVersionKind(machinev1.GroupVersion.WithKind(setResource.kind))
	key := client.ObjectKey{Namespace: namespace, Name: o.from}
	if err := c.Get(ctx, key, source.set); apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return source, setResource.notFound(ctx, c, key)
	} else if err != nil {
		return source, withAdvice(err)
	}
	sets := setResource.newFeed(c, namespace)
	if err := sets.Load(ctx); err != nil {
		source.notes = append(source.notes,
			fmt.Sprintf("Warning: the other sets cannot be read, so the name may be taken: %v", err))
	}
	source.others = sets.Sorted()
	// A policy that cannot be read costs only this note.
	if c.Get(ctx, key, policyResource.newObject()) == nil {
		source.notes = append(source.notes, fmt.Sprintf("The MachineSetPolicy of %s is not copied.", o.from))
	}
	return source, nil
}

func (o *newSetOptions) sourceInFiles(cmd *cobra.Command) (source copySource, err error) {
	var names []string
	var chosen []yamlfile.Object
	for object, err := range readManifests(cmd, o.files) {
		if err != nil {
			return source, err
		}
		if object.IntendedKind() != setResource.kind {
			continue
		}
		set := setResource.newObject()
		if err := object.Decode(set); err != nil {
			return source, err
		}
		// A set without a namespace can be applied to any.
		if wanted := o.cluster.name; wanted != "" && cmp.Or(set.Namespace, wanted) != wanted {
			continue
		}
		source.others, names = append(source.others, set), append(names, set.Name)
		if o.from == "" || o.from == set.Name {
			chosen = append(chosen, object)
		}
	}
	switch {
	case len(names) == 0 && o.cluster.name != "":
		return source, fmt.Errorf("found no MachineSet of machine.openshift.io in namespace %s", o.cluster.name)
	case len(names) == 0:
		return source, errors.New("found no MachineSet of machine.openshift.io")
	case len(chosen) == 0:
		return source, fmt.Errorf("found no MachineSet %q, only %s", o.from, strings.Join(names, ", "))
	case len(chosen) > 1 && o.from == "":
		return source, fmt.Errorf("found several MachineSets, so choose with --from: %s", strings.Join(names, ", "))
	case len(chosen) > 1:
		return source, fmt.Errorf("found MachineSet %q at both %s and %s", o.from,
			yamlfile.Position(chosen[0].File, int(chosen[0].Line)),
			yamlfile.Position(chosen[1].File, int(chosen[1].Line)))
	}
	source.set = &unstructured.Unstructured{}
	return source, chosen[0].Decode(&source.set.Object)
}
