package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/tools/report"
)

// An api is the source or the target of a hand-over. It is also the value of the flag --to.
type api struct {
	value      machinev1.MachineAuthority
	word, name string
}

var (
	clusterAPI = api{authority.ClusterAPI, "cluster-api", "Cluster API"}
	machineAPI = api{authority.MachineAPI, "machine-api", "the Machine API"}
)

func (a *api) String() string { return a.word }

func (a *api) Type() string { return "api" }

func (a *api) Set(word string) error {
	for _, known := range []api{clusterAPI, machineAPI} {
		if word == known.word || strings.EqualFold(word, string(known.value)) {
			*a = known
			return nil
		}
	}
	return fmt.Errorf("use %s or %s", clusterAPI.word, machineAPI.word)
}

func (a *api) other() api {
	if *a == clusterAPI {
		return machineAPI
	}
	return clusterAPI
}

type migrateOptions struct {
	waitFlags
	cluster              *clusterFlags
	context              convert.Context
	to                   api
	dryRun, withMachines bool
}

func newMigrate() *cobra.Command {
	var o migrateOptions
	cmd := &cobra.Command{
		Use:   "migrate machine|machineset NAME --to cluster-api|machine-api",
		Short: "Hand a Machine or a MachineSet to Cluster API, or take it back",
		Long: `Hand a Machine or a MachineSet to Cluster API, or take it back. No instance is touched.

Nothing is changed while anything blocks the hand-over. To cancel one, ask for the API
that it started from. A run that was interrupted can be repeated.`,
		Example: `  muster migrate machineset worker-a --to cluster-api --with-machines --dry-run
  muster migrate machineset worker-a --to cluster-api --with-machines
  muster migrate machine worker-a-x7k2p --to machine-api --wait`,
		RunE: o.run,
	}
	o.cluster = addClusterFlags(cmd, false)
	cmd.ValidArgsFunction = o.complete
	f := cmd.Flags()
	f.Var(&o.to, "to", "cluster-api or machine-api (required)")
	f.BoolVar(&o.dryRun, "dry-run", false, "list what blocks the hand-over, and change nothing")
	f.BoolVar(&o.withMachines, "with-machines", false,
		"take a set's Machines along, present and future; implies --wait")
	f.BoolVar(&o.wait, "wait", false, "wait until authority has changed hands")
	o.addTimeout(cmd, 10*time.Minute)
	addTwinFlags(cmd, &o.context)
	_ = cmd.RegisterFlagCompletionFunc("to",
		cobra.FixedCompletions([]string{clusterAPI.word, machineAPI.word}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (o *migrateOptions) complete(_ *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	switch {
	case len(args) == 0:
		return []string{"machine", "machineset"}, cobra.ShellCompDirectiveNoFileComp
	case len(args) == 1 && machineResource.hasAlias(args[0]):
		return machineResource.completions(o.cluster, nil, prefix)
	case len(args) == 1 && setResource.hasAlias(args[0]):
		return setResource.completions(o.cluster, nil, prefix)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// check returns the name in the arguments, and whether it is a set's.
func (o *migrateOptions) check(cmd *cobra.Command, args []string) (name string, isSet bool, err error) {
	if len(args) == 1 {
		args = strings.SplitN(args[0], "/", 2)
	}
	isSet = len(args) == 2 && setResource.hasAlias(args[0])
	isMachine := len(args) == 2 && machineResource.hasAlias(args[0])
	knownKind := isSet || isMachine
	switch {
	case !knownKind || args[1] == "":
		return "", false, errors.New("say what to hand over: machine NAME or machineset NAME")
	case o.to == api{}:
		err = errors.New("say where to with --to cluster-api or --to machine-api")
	case o.withMachines && !isSet:
		err = errors.New("--with-machines is for a MachineSet")
	default:
		err = o.checkTimeout(cmd, "--wait")
	}
	return args[1], isSet, err
}

func (o *migrateOptions) run(cmd *cobra.Command, args []string) error {
	o.wait = o.wait || o.withMachines
	name, isSet, err := o.check(cmd, args)
	if err != nil {
		return err
	}
	c, namespace, err := o.cluster.open()
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	key := client.ObjectKey{Namespace: namespace, Name: name}
	h := &handOver{migrateOptions: o, cmd: cmd, client: c, out: newScreen(cmd.OutOrStdout()), started: time.Now()}
	if isSet {
		h.target.set, err = setResource.get(ctx, c, key)
	} else {
		h.target.machine, err = machineResource.get(ctx, c, key)
	}
	if err != nil {
		return err
	}
	if err := h.load(ctx); err != nil {
		return withAdvice(err)
	}
	if h.done() {
		h.out.line(plainSpan("%s is already run by %s.", h.what(), o.to.name))
		return h.out.err
	}
	if err := h.preflight(ctx); err != nil {
		return err
	}
	switch {
	case o.dryRun:
		h.out.line(levelSpan(report.Healthy,
			fmt.Sprintf("Nothing blocks handing %s to %s. Nothing was changed.", h.what(), o.to.name)))
	case o.wait:
		err = h.await(ctx)
	default:
		err = h.request(ctx)
		if err == nil {
			h.out.line(plainSpan("Asked for %s to be handed to %s.", h.what(), o.to.name))
		}
	}
	if err == nil {
		h.printWhatStays()
	}
	return errors.Join(err, h.out.err)
}

// preflight prints every blocker and warning, and fails if there is a blocker.
func (h *handOver) preflight(ctx context.Context) error {
	s := &preflightChecker{
		client: h.client, providers: providers.All(os.Getenv), context: h.context, to: h.to,
		seen: map[objectRef][]byte{},
	}
	var blockers int
	// A set's Machines tend to have the same warnings, and each warning is printed only once.
	warned := map[string]bool{}
	for _, m := range append([]migratable{h.target}, h.members()...) {
		found, err := s.check(ctx, m)
		if err != nil {
			return withAdvice(err)
		}
		for _, f := range found {
			if f.Severity == cloud.SeverityError {
				blockers++
				h.out.line(levelSpan(report.Critical, "Blocked: "), plainSpan("%s: %s", m, f))
			} else if text := strings.TrimPrefix(f.String(), "spec.template."); !warned[text] {
				warned[text] = true
				h.out.line(levelSpan(report.Warning, "Warning: "), plainSpan("%s: %s", m, f))
			}
		}
	}
	if blockers > 0 {
		return fmt.Errorf("%s cannot be handed to %s, and nothing was changed", h.what(), h.to.name)
	}
	return nil
}

// printWhatStays says which Machines a set's hand-over leaves with the other API.
func (h *handOver) printWhatStays() {
	set := h.target.set
	if set == nil || h.withMachines {
		return
	}
	stay := 0
	for _, m := range h.machines.Items() {
		if metav1.IsControlledBy(m, set) && m.Spec.AuthoritativeAPI != h.to.value {
			stay++
		}
	}
	if stay > 0 {
		h.out.line(plainSpan("%d of its Machines stay with %s; --with-machines takes them along.", stay,
			h.to.other().name))
	}
	if h.to == machineAPI && set.Spec.Template.Spec.AuthoritativeAPI == authority.ClusterAPI {
		h.out.line(plainSpan("Its template still gives new Machines to Cluster API; --with-machines changes that."))
	}
}
