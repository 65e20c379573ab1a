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
		Sandbox:   cloudControls{s.clouds.Model},
		Providers: providers.All(func(name string) string { return s.env[name] }),
	})
	s.running.Go(func() {
		if err := c.Run(ctx); err != nil {
			s.fail(fmt.Errorf("the console stopped: %w", err))
		}
	})
	return c.URL(), nil
}

// cloudControls lets the console's buttons change the simulated clouds.
type cloudControls struct{ model *cloudsim.Model }

// instance returns the latest instance with that providerID. There can be several, because Azure and GCP
// reuse provider IDs.
func (c cloudControls) instance(providerID string) (cloudsim.Instance, bool) {
	found := c.model.Instances(func(i *cloudsim.Instance) bool { return strings.EqualFold(i.ProviderID, providerID) })
	if len(found) == 0 {
		return cloudsim.Instance{}, false
	}
	return found[len(found)-1], true
}

func (c cloudControls) InstanceState(providerID string) string {
	i, _ := c.instance(providerID)
	return string(i.State(c.model.Now()))
}

func (c cloudControls) Act(providerID, verb string) error {
	act, ok := map[string]func(string, cloudsim.Cause) error{
		"stop": c.model.Stop, "start": c.model.Start, "terminate": c.model.Terminate,
	}[verb]
	if !ok {
		return fmt.Errorf("unknown verb %q", verb)
	}
	i, ok := c.instance(providerID)
	if !ok {
		return cloudsim.ErrNotFound
	}
	return act(i.ID, cloudsim.ByConsole)
}

var allClouds = []cloudsim.Cloud{cloudsim.AWS, cloudsim.Azure, cloudsim.GCP}

// A faultSwitch is a fault that the console can turn on and off for each cloud.
type faultSwitch struct {
	kind   cloudsim.FaultKind
	delay  time.Duration
	effect string
}

var faultSwitches = []faultSwitch{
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

// Faults returns the state of each switch. A fault that was added on the command line also shows as on,
// however narrow its selectors are.
func (c cloudControls) Faults() []console.Fault {
	active := c.model.Faults()
	var faults []console.Fault
	for _, sw := range faultSwitches {
		on := map[string]bool{}
		for _, cloud := range allClouds {
			on[string(cloud)] = slices.ContainsFunc(active, sw.matcher(cloud))
		}
		faults = append(faults, console.Fault{Kind: string(sw.kind), Effect: sw.effect, On: on})
	}
	return faults
}

// matcher returns a test for the faults of this switch's kind that reach the sandbox's own account on a
// cloud.
func (sw faultSwitch) matcher(cloud cloudsim.Cloud) func(cloudsim.Fault) bool {
	return func(f cloudsim.Fault) bool {
		onCloud := f.Cloud == "" || f.Cloud == cloud
		onAccount := f.Account == "" || f.Account == cloudsim.DefaultAccount
		return f.Kind == sw.kind && onCloud && onAccount
	}
}

func (c cloudControls) SwitchFault(kind, cloudName string, on bool) error {
	cloud := cloudsim.Cloud(cloudName)
	n := slices.IndexFunc(faultSwitches, func(sw faultSwitch) bool { return string(sw.kind) == kind })
	if n < 0 || !slices.Contains(allClouds, cloud) {
		return fmt.Errorf("there is no fault %q on cloud %q", kind, cloud)
	}
	sw := faultSwitches[n]
	var add []cloudsim.Fault
	if on {
		add = append(add,
			cloudsim.Fault{Kind: sw.kind, Cloud: cloud, Account: cloudsim.DefaultAccount, Delay: sw.delay})
	}
	// A fault that applies to all clouds is cleared below, so it is added again for each of the other
	// clouds.
	for _, f := range c.model.Faults() {
		if f.Cloud != "" || !sw.matcher(cloud)(f) {
			continue
		}
		for _, other := range allClouds {
			if other != cloud {
				narrowed := f
				narrowed.Cloud = other
				add = append(add, narrowed)
			}
		}
	}
	c.model.Clear(sw.matcher(cloud))
	for _, f := range add {
		if err := c.model.Inject(f); err != nil {
			return err
		}
	}
	return nil
}
