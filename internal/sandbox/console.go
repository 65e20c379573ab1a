package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/internal/tools/console"
)

// startConsole serves the console as the administrator, and returns its address.
func (s *sandbox) startConsole(ctx context.Context) (string, error) {
	config := *s.plane.Admin
	config.QPS = -1
	admin, err := client.NewWithWatch(&config, client.Options{Scheme: kube.Scheme()})
	if err != nil {
		return "", err
	}
	listener, err := s.state.listen("console")
	if err != nil {
		return "", err
	}
	c := console.New(console.Options{
		Client: admin, Namespace: manifest.Namespace, Cluster: "muster-sandbox", Listener: listener,
		Sandbox:   levers{s.clouds.Model},
		Providers: providers.All(func(name string) string { return s.env[name] }),
	})
	s.running.Go(func() {
		if err := c.Run(ctx); err != nil {
			s.fail(fmt.Errorf("the console stopped: %w", err))
		}
	})
	return c.URL(), nil
}

// levers are what the console's buttons pull.
type levers struct{ model *cloudsim.Model }

// instance returns the latest with that providerID, which Azure and GCP reuse.
func (l levers) instance(providerID string) (cloudsim.Instance, bool) {
	found := l.model.Instances(func(i *cloudsim.Instance) bool { return strings.EqualFold(i.ProviderID, providerID) })
	if len(found) == 0 {
		return cloudsim.Instance{}, false
	}
	return found[len(found)-1], true
}

func (l levers) InstanceState(providerID string) string {
	i, _ := l.instance(providerID)
	return string(i.State(l.model.Now()))
}

func (l levers) Act(providerID, verb string) error {
	act, ok := map[string]func(string, cloudsim.Cause) error{
		"stop": l.model.Stop, "start": l.model.Start, "terminate": l.model.Terminate,
	}[verb]
	if !ok {
		return fmt.Errorf("unknown verb %q", verb)
	}
	i, ok := l.instance(providerID)
	if !ok {
		return cloudsim.ErrNotFound
	}
	return act(i.ID, cloudsim.ByConsole)
}

var leverClouds = []cloudsim.Cloud{cloudsim.AWS, cloudsim.Azure, cloudsim.GCP}

type faultLever struct {
	kind   cloudsim.FaultKind
	delay  time.Duration
	effect string
}

var faultLevers = []faultLever{
	{cloudsim.Outage, 0, "Every call gets a server error"},
	{cloudsim.Revoked, 0, "The credentials are rejected"},
	{cloudsim.Throttle, 0, "Calls are refused for their rate"},
	{cloudsim.Latency, 3 * time.Second, "Calls take 3 s longer"},
	{cloudsim.Lag, 20 * time.Second, "Every read shows each change 20 s late"},
	{cloudsim.SearchLag, 20 * time.Second, "Lists and tag searches show each change 20 s late"},
	{cloudsim.EmptyReads, 0, "Reads of instances find none"},
	{cloudsim.LoseReply, 0, "A change takes effect, and the connection drops"},
	{cloudsim.HoldReply, 0, "A change takes effect, and no reply ever comes"},
	{cloudsim.NoCapacity, 0, "Launches are refused for lack of capacity"},
	{cloudsim.NoQuota, 0, "Launches are refused for lack of quota"},
	{cloudsim.LateFailure, 0, "A launch is accepted, and then fails"},
}

// Faults includes those of the command line, however narrow.
func (l levers) Faults() []console.Fault {
	active := l.model.Faults()
	var faults []console.Fault
	for _, lever := range faultLevers {
		on := map[string]bool{}
		for _, cloud := range leverClouds {
			on[string(cloud)] = slices.ContainsFunc(active, lever.on(cloud))
		}
		faults = append(faults, console.Fault{Kind: string(lever.kind), Effect: lever.effect, On: on})
	}
	return faults
}

// on selects the lever's faults that reach the sandbox's own account on a cloud.
func (lever faultLever) on(cloud cloudsim.Cloud) func(cloudsim.Fault) bool {
	return func(f cloudsim.Fault) bool {
		return f.Kind == lever.kind && (f.Cloud == "" || f.Cloud == cloud) &&
			(f.Account == "" || f.Account == cloudsim.DefaultAccount)
	}
}

func (l levers) SwitchFault(kind, cloudName string, on bool) error {
	cloud := cloudsim.Cloud(cloudName)
	n := slices.IndexFunc(faultLevers, func(lever faultLever) bool { return string(lever.kind) == kind })
	if n < 0 || !slices.Contains(leverClouds, cloud) {
		return fmt.Errorf("there is no fault %q on cloud %q", kind, cloud)
	}
	lever := faultLevers[n]
	var add []cloudsim.Fault
	if on {
		add = append(add,
			cloudsim.Fault{Kind: lever.kind, Cloud: cloud, Account: cloudsim.DefaultAccount, Delay: lever.delay})
	}
	// A fault of all clouds stays on for the others.
	for _, f := range l.model.Faults() {
		for _, other := range leverClouds {
			if narrowed := f; lever.on(cloud)(f) && f.Cloud == "" && other != cloud {
				narrowed.Cloud = other
				add = append(add, narrowed)
			}
		}
	}
	l.model.Clear(lever.on(cloud))
	for _, f := range add {
		if err := l.model.Inject(f); err != nil {
			return err
		}
	}
	return nil
}
