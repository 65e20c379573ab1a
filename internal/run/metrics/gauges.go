package metrics

import (
	"cmp"
	"context"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Fleet reads the cache. The namespace "" means every cached namespace.
type Fleet interface {
	Machines(ctx context.Context, namespace string, selector labels.Selector) ([]*machinev1.Machine, error)
	MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error)
}

// readTimeout keeps a cache that has not synced from failing the whole scrape.
const readTimeout = 3 * time.Second

const machineItemsName, setItemsName = "mapi_machine_items", "mapi_machineset_items"

var (
	collectorUp    = describe("mapi_mao_collector_up", "Whether this scrape could read that kind.", "kind")
	machineItems   = describe(machineItemsName, "Machines.")
	machineCreated = describe("mapi_machine_created_timestamp_seconds", "When a Machine was created.",
		"name", "namespace", "spec_provider_id", "node", "api_version", "phase")
	setItems   = describe(setItemsName, "MachineSets.")
	setCreated = describe("mapi_machineset_created_timestamp_seconds", "When a MachineSet was created.", "name",
		"namespace", "api_version")
	setReplicas = describe("mapi_machine_set_status_replicas", "A MachineSet's Machines.", "name", "namespace")
	setReady    = describe("mapi_machine_set_status_replicas_ready", "A MachineSet's ready Machines.", "name",
		"namespace")
	setAvailable = describe("mapi_machine_set_status_replicas_available", "A MachineSet's available Machines.", "name",
		"namespace")

	byReason = describe("muster_machines", "Machines by their Ready condition.", "namespace", "ready", "reason")
	byStage  = describe("muster_launch_intents", "Machines by the stage of their launch.", "namespace", "stage")
	drainAge = describe("muster_drain_age_seconds", "How long a drain has been under way.", "name", "namespace",
		"node", "reason")
	inventoryAge = describe("muster_inventory_age_seconds",
		"Time since the last complete list of an account's instances began.",
		"provider", "scope", "credentials", "cluster_id")
)

func describe(name, help string, labelNames ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labelNames, nil)
}

// A cacheCollector derives gauges from the cache at each scrape, so that no gauge outlives its object.
type cacheCollector struct {
	metrics *Metrics
	fleet   Fleet
	began   time.Time
}

func (*cacheCollector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		collectorUp, machineItems, machineCreated, setItems, setCreated, setReplicas, setReady, setAvailable,
		byReason, byStage, drainAge, inventoryAge,
	} {
		out <- d
	}
}

func (c *cacheCollector) Collect(ch chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	out := gauges(ch)
	if machines, err := c.fleet.Machines(ctx, "", labels.Everything()); out.reportUp(machineItemsName, err) {
		out.machines(machines)
		c.progress(out, machines)
	}
	if sets, err := c.fleet.MachineSets(ctx, ""); out.reportUp(setItemsName, err) {
		out.sets(sets)
	}
}

type gauges chan<- prometheus.Metric

func (g gauges) set(d *prometheus.Desc, value float64, labelValues ...string) {
	g <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labelValues...)
}

// reportUp sets the gauge that says whether a kind could be read, and returns the same answer.
func (g gauges) reportUp(kind string, err error) bool {
	if err != nil {
		g.set(collectorUp, 0, kind)
		return false
	}
	g.set(collectorUp, 1, kind)
	return true
}

func (g gauges) machines(machines []*machinev1.Machine) {
	g.set(machineItems, float64(len(machines)))
	reasons := map[[3]string]float64{}
	for _, m := range machines {
		// The original leaves out a Machine with no phase, which hides it from every alert.
		g.set(machineCreated, float64(m.CreationTimestamp.Unix()),
			m.Name, m.Namespace, mapi.ProviderID(m), mapi.NodeName(m), machinev1.GroupVersion.String(), mapi.Phase(m))
		ready := conditions.Get(m.Status.Conditions, conditions.Ready)
		reasons[[3]string{m.Namespace, string(cmp.Or(ready.Status, corev1.ConditionUnknown)),
			cmp.Or(ready.Reason, "NotReported")}]++
	}
	for key, count := range reasons {
		g.set(byReason, count, key[:]...)
	}
}

func (g gauges) sets(sets []*machinev1.MachineSet) {
	g.set(setItems, float64(len(sets)))
	for _, s := range sets {
		g.set(setCreated, float64(s.CreationTimestamp.Unix()), s.Name, s.Namespace, machinev1.GroupVersion.String())
		g.set(setReplicas, float64(s.Status.Replicas), s.Name, s.Namespace)
		g.set(setReady, float64(s.Status.ReadyReplicas), s.Name, s.Namespace)
		g.set(setAvailable, float64(s.Status.AvailableReplicas), s.Name, s.Namespace)
	}
}

// progress sets the gauges that come from launch records. The records also name the inventories in
// use, so an account's age stops being reported with its last Machine.
func (c *cacheCollector) progress(out gauges, machines []*machinev1.Machine) {
	now := c.metrics.now()
	stages, inventories := map[[2]string]float64{}, map[inventory.Key]bool{}
	for _, m := range machines {
		record := recordOf(m)
		if record.Stage == launchrecord.None {
			continue
		}
		stages[[2]string{m.Namespace, string(record.Stage)}]++
		if !authority.OfMachine(m).Ours() || !slices.Contains(m.Finalizers, machinev1.MachineFinalizer) {
			continue
		}
		// Nothing is read for a Machine that has failed with its launch closed.
		if record.Cluster != "" && record.Stage != launchrecord.Closed {
			inventories[inventory.Key{Account: record.Account, Cluster: record.Cluster}] = true
		}
		if !record.DrainStarted.IsZero() &&
			conditions.Get(m.Status.Conditions, machinev1.MachineDrained).Status != corev1.ConditionTrue {
			out.set(drainAge, now.Sub(record.DrainStarted).Seconds(),
				m.Name, m.Namespace, mapi.NodeName(m), conditions.Get(m.Status.Conditions, conditions.Ready).Reason)
		}
	}
	for key, count := range stages {
		out.set(byStage, count, key[:]...)
	}
	for key := range inventories {
		out.inventoryAge(key, now.Sub(c.metrics.lastListed(key, c.began)))
	}
}

func (g gauges) inventoryAge(key inventory.Key, age time.Duration) {
	var credentials string
	if key.Account.Credentials.Name != "" {
		credentials = key.Account.Credentials.String()
	}
	g.set(inventoryAge, age.Seconds(), key.Account.Provider, key.Account.Scope, credentials, key.Cluster)
}
