package shadow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/internal/cloud/inventory"
	orphanrules "github.com/muster/muster/internal/orphan/rules"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

// DefaultGrace outlasts the pause between reads of a settled fleet. Either side may be that far behind the other.
const DefaultGrace = 3 * time.Minute

// A Report tells the log and the metrics of each action and disagreement that lasts: once when it has lasted for the
// grace, once each time that its message changes, and once when it ends. It is safe for concurrent use.
type Report struct {
	log       logr.Logger
	scheduler sched.Scheduler
	grace     time.Duration

	running                prometheus.Gauge
	actions, disagreements *prometheus.GaugeVec

	mu       sync.Mutex
	findings map[subject]map[findingID]*finding
	// outages counts the Machines that each cause keeps from reading an inventory.
	outages map[inventory.Key]map[string]int
}

// A findingID tells one action or disagreement from another. Exactly one of verb and kind is set.
type findingID struct {
	verb       Verb
	kind       kind
	objectKind string
	object     loop.Key
	instance   string
}

type finding struct {
	message string
	// announced is true once the grace is over. Until then, cancel stops the timer that waits for that.
	announced bool
	cancel    func()
}

// NewReport returns a Report whose metrics are not yet registered.
func NewReport(log logr.Logger, scheduler sched.Scheduler, grace time.Duration) *Report {
	r := &Report{
		log: log, scheduler: scheduler, grace: grace, findings: map[subject]map[findingID]*finding{},
		outages: map[inventory.Key]map[string]int{},
		running: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "muster_shadow", Help: "1 in a process that runs as a shadow, and changes nothing.",
		}),
		actions: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_shadow_actions", Help: "Changes that Muster would make now if it led.",
		}, []string{"verb"}),
		disagreements: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_shadow_disagreements", Help: "Things that Muster sees and the cluster does not show.",
		}, []string{"kind"}),
	}
	r.running.Set(1)
	for _, verb := range verbs {
		r.actions.WithLabelValues(string(verb))
	}
	for _, k := range kinds {
		r.disagreements.WithLabelValues(string(k))
	}
	return r
}

// Collectors returns the Report's metrics.
func (r *Report) Collectors() []prometheus.Collector {
	return []prometheus.Collector{r.running, r.actions, r.disagreements}
}

// Orphans replaces the orphans with those of the latest search.
func (r *Report) Orphans(orphans []orphanrules.Candidate) {
	var found result
	for _, o := range orphans {
		found.disagreements = append(found.disagreements, disagreement{
			kind: orphan, instance: cmp.Or(o.ProviderID, o.ID),
			message: fmt.Sprintf("instance %q carries the cluster's tag, and belongs to no Machine", o.Name),
		})
	}
	r.update(subject{controller: "orphan"}, found)
}

// updateOutages logs each cause that keeps an inventory from being read once, however many Machines it concerns.
// Otherwise a shadow that sees nothing would look like one that agrees.
func (r *Report) updateOutages(before, after result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	logger := func(key inventory.Key) logr.Logger {
		return r.log.WithValues("provider", key.Account.Provider, "scope", key.Account.Scope, "cluster", key.Cluster)
	}
	if key, cause := after.inventory, after.unreadable; cause != "" {
		if r.outages[key] == nil {
			r.outages[key] = map[string]int{}
		}
		if r.outages[key][cause]++; r.outages[key][cause] == 1 {
			logger(key).Error(errors.New(cause), "Cannot read the cloud")
		}
	}
	if key, cause := before.inventory, before.unreadable; cause != "" {
		r.outages[key][cause]--
		maps.DeleteFunc(r.outages[key], func(_ string, machines int) bool { return machines == 0 })
		if len(r.outages[key]) == 0 {
			delete(r.outages, key)
			logger(key).Info("No Machine waits for the cloud any more")
		}
	}
}

// update replaces a subject's findings.
func (r *Report) update(of subject, latest result) {
	messages := map[findingID]string{}
	for _, a := range latest.actions {
		object := loop.Key{Namespace: a.Namespace, Name: a.Name}
		messages[findingID{verb: a.Verb, objectKind: a.Kind, object: object, instance: a.Instance}] = a.Message
	}
	for _, d := range latest.disagreements {
		messages[findingID{kind: d.kind, objectKind: "Machine", object: d.machine, instance: d.instance}] = d.message
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	before, after := r.findings[of], make(map[findingID]*finding, len(messages))
	for id, f := range before {
		if _, lasts := messages[id]; !lasts {
			r.end(id, f)
		}
	}
	for id, message := range messages {
		f := before[id]
		if f == nil {
			f = r.begin(id, message)
		} else if f.message != message && f.announced {
			r.logFinding(id, message)
		}
		f.message, after[id] = message, f
	}
	r.findings[of] = after
	if len(after) == 0 {
		delete(r.findings, of)
	}
}

func (r *Report) begin(id findingID, message string) *finding {
	f := &finding{message: message}
	// The original never adopts, so it cannot be late in that. An orphan has had a grace of its own.
	if id.verb == Adopt || id.kind == orphan {
		r.announce(id, f)
		return f
	}
	f.cancel = r.scheduler.After(r.grace, func(context.Context) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if f.cancel != nil {
			r.announce(id, f)
		}
	})
	return f
}

func (r *Report) announce(id findingID, f *finding) {
	f.announced = true
	r.logFinding(id, f.message)
	r.gauge(id).Inc()
}

func (r *Report) end(id findingID, f *finding) {
	if !f.announced {
		// A timer that has already fired finds cancel nil, and so announces nothing.
		f.cancel()
		f.cancel = nil
		return
	}
	if id.verb != "" {
		r.logger(id).Info("Would no longer act")
	} else {
		r.logger(id).Info("Disagreement ended")
	}
	r.gauge(id).Dec()
}

func (r *Report) logFinding(id findingID, message string) {
	if id.verb != "" {
		r.logger(id).Info("Would act", "cause", message)
	} else {
		r.logger(id).Info("Disagreement", "cause", message)
	}
}

func (r *Report) logger(id findingID) logr.Logger {
	log := r.log.WithValues("kind", string(id.kind))
	if id.verb != "" {
		log = r.log.WithValues("verb", string(id.verb))
	}
	if id.object.Name != "" {
		log = log.WithValues(id.objectKind, nameOf(id.object))
	}
	if id.instance != "" {
		log = log.WithValues("instance", id.instance)
	}
	return log
}

func (r *Report) gauge(id findingID) prometheus.Gauge {
	if id.verb != "" {
		return r.actions.WithLabelValues(string(id.verb))
	}
	return r.disagreements.WithLabelValues(string(id.kind))
}

// nameOf returns namespace/name, or the name alone for an object without a namespace.
func nameOf(key loop.Key) string {
	if key.Namespace == "" {
		return key.Name
	}
	return key.String()
}
