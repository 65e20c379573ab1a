package plan

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	admissionrules "github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi/redact"
	"github.com/muster/muster/internal/tools/lint"
)

// applied is what kubectl apply would leave in the cluster.
type applied struct {
	namespaces map[string]*Namespace
	objects    []Object
	warnings   []lint.Finding
}

func (a *applied) changes(namespace string) bool {
	return slices.ContainsFunc(
		a.objects,
		func(o Object) bool { return o.Namespace == namespace && o.Change != Unchanged },
	)
}

// An applier stands in for kubectl, the API server and Muster's webhooks.
type applier struct {
	applied
	snapshot  *Snapshot
	admission admissionrules.Rules
	redactor  redact.Redactor
	found     []lint.Finding
}

func apply(s *Snapshot, manifests *Manifests, providers cloud.Providers) (_ *applied, err error) {
	a := &applier{
		applied: applied{namespaces: map[string]*Namespace{}}, snapshot: s,
		admission: admissionrules.Rules{
			Providers: providers, ARM: cloud.OnARM,
			Cluster: &admissionrules.Cluster{Platform: s.Platform, HasSecret: s.HasSecret},
		},
		redactor: redact.New(providers.SecretFields()), found: slices.Clone(manifests.warnings),
	}
	for name, ns := range s.Namespaces {
		a.namespaces[name] = &Namespace{
			Sets: slices.Clone(ns.Sets), Machines: slices.Clone(ns.Machines), Policies: slices.Clone(ns.Policies),
			Budgets: slices.Clone(ns.Budgets), Checks: ns.Checks, Ledger: ns.Ledger,
		}
	}
	for _, m := range manifests.planned {
		if err := a.applyOne(m); err != nil {
			return nil, fmt.Errorf("apply %s: %w", m.reference(), err)
		}
	}
	for _, m := range manifests.planned {
		a.checkPlace(m, manifests.others)
	}
	a.warnings, err = splitFindings(a.found)
	return &a.applied, err
}

func (a *applier) applyOne(m manifest) error {
	switch ns := a.namespaces[m.namespace]; m.Kind {
	case machineKind:
		return applyTo(a, m, &ns.Machines)
	case setKind:
		return applyTo(a, m, &ns.Sets)
	case policyKind:
		return applyTo(a, m, &ns.Policies)
	default:
		return applyTo(a, m, &ns.Budgets)
	}
}

func indexByName[O client.Object](objects []O, name string) int {
	return slices.IndexFunc(objects, func(o O) bool { return o.GetName() == name })
}

// applyTo adds the manifest's object to a list, or replaces the object of that name.
func applyTo[T any, O interface {
	*T
	client.Object
}](a *applier, m manifest, list *[]O) error {
	sent, err := m.sent()
	if err != nil {
		return err
	}
	next := O(new(T))
	n := indexByName(*list, m.Name())
	if n < 0 {
		*list = append(*list, next)
		return a.create(m, sent, next)
	}
	stored := (*list)[n]
	(*list)[n] = next
	if err := a.update(m, sent, stored, next); err != nil {
		return err
	}
	if len(lastApplied(stored)) > 0 {
		return nil
	}
	alone := O(new(T))
	if err := decodeStored(m.Kind, a.withAdmissionDefaults(m, sent), alone); err != nil {
		return err
	}
	return a.checkOmittedFields(m, next, alone)
}

func (m manifest) hasWebhooks() bool { return m.Kind == machineKind || m.Kind == setKind }

// withAdmissionDefaults returns an object with the defaults that the webhook gives only at its creation.
func (a *applier) withAdmissionDefaults(m manifest, object []byte) []byte {
	if !m.hasWebhooks() {
		return object
	}
	return a.admission.Default(admissionrules.Kind(m.Kind), object)
}

func (a *applier) create(m manifest, sent []byte, into client.Object) error {
	sent = a.withAdmissionDefaults(m, sent)
	if err := decodeStored(m.Kind, sent, into); err != nil {
		return err
	}
	into.SetUID(types.UID("planned/" + m.Kind + "/" + m.Name()))
	into.SetCreationTimestamp(metav1.NewTime(a.snapshot.Now))
	into.SetDeletionTimestamp(nil)
	into.SetGeneration(1)
	a.admit(m, sent, nil)
	a.objects = append(a.objects, Object{Reference: m.reference(), Change: Created})
	return nil
}

func (a *applier) update(m manifest, sent []byte, stored, into client.Object) error {
	merged, err := merge(stored, sent)
	if err != nil {
		return err
	}
	if err := decodeStored(m.Kind, merged, into); err != nil {
		return err
	}
	a.checkPreconditions(m, stored, into)
	// The API server keeps these, whatever a patch says.
	into.SetUID(stored.GetUID())
	into.SetCreationTimestamp(stored.GetCreationTimestamp())
	into.SetDeletionTimestamp(stored.GetDeletionTimestamp())
	into.SetGeneration(stored.GetGeneration())

	object := Object{Reference: m.reference(), Change: Unchanged}
	if object.Fields, err = a.changedFields(m.Kind, stored, into); err != nil {
		return err
	}
	if len(object.Fields) > 0 {
		object.Change = Updated
		into.SetGeneration(stored.GetGeneration() + 1)
		old, err := json.Marshal(stored)
		if err != nil {
			return err
		}
		a.admit(m, merged, old)
		a.checkSurprises(m, stored, into)
	}
	a.objects = append(a.objects, object)
	return nil
}

func (a *applier) changedFields(kind string, from, to client.Object) ([]Field, error) {
	before, err := authored(kind, from)
	if err != nil {
		return nil, err
	}
	after, err := authored(kind, to)
	if err != nil {
		return nil, err
	}
	return template.ObjectChanges(before, after, a.redactor), nil
}

// admit adds what Muster's webhook would say of an object, unless lint has warned of the same field.
func (a *applier) admit(m manifest, object, old []byte) {
	if !m.hasWebhooks() {
		return
	}
	for _, f := range a.admission.Validate(admissionrules.Kind(m.Kind), object, old) {
		found := m.finding(f.Severity, f.Path, f.Message)
		known := slices.ContainsFunc(a.found, func(other lint.Finding) bool {
			other.Message = found.Message
			return other == found
		})
		if !known {
			a.found = append(a.found, found)
		}
	}
}
