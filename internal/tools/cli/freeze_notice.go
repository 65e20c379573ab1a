package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/tools/report"
)

// This file tells the users of get and explain about a freeze.

func describeFreeze(namespace string, freeze *disruptionrules.Freeze) string {
	return fmt.Sprintf("In namespace %s, %s", namespace, freeze)
}

func describeUnknownFreeze(namespace string, err error) string {
	why := err.Error()
	if apierrors.IsForbidden(err) {
		why = "you may not get ConfigMap " + disruptionrules.LedgerName
	}
	return fmt.Sprintf("Cannot tell whether deletions are frozen in namespace %s: %s", namespace, why)
}

// freezePoll is the least time between two looks for a freeze. A watch polls, so that it needs only the right to get.
const freezePoll = 5 * time.Second

// freezeNotices prints each namespace's freeze once, and then whenever that changes.
type freezeNotices struct {
	client client.Reader
	notes  *screen
	// namespace is "" for all.
	namespace string
	// quiet leaves out what cannot be read, for output that a program reads.
	quiet bool

	printed  map[string]string
	lastLook time.Time
}

// update is given the namespaces of the listed objects, for a user who may not look for a ledger in all.
func (f *freezeNotices) update(ctx context.Context, listed []string) {
	now := time.Now()
	if now.Sub(f.lastLook) < freezePoll {
		return
	}
	notices := map[string]string{}
	for _, namespace := range f.namespaces(ctx, listed) {
		stored, err := fetchLedger(ctx, f.client, namespace)
		notice, was := "", f.printed[namespace]
		switch freeze := stored.FreezeAt(now); {
		case ctx.Err() != nil:
			return
		case err != nil && f.quiet:
			notice = was
		case err != nil:
			notice = describeUnknownFreeze(namespace, err)
		case freeze != nil:
			notice = describeFreeze(namespace, freeze)
		case was != "":
			f.notes.line(plainSpan("In namespace %s, deletions are not frozen now.", namespace))
		}
		if notice != "" {
			notices[namespace] = notice
		}
		if notice != "" && notice != was {
			f.notes.line(levelSpan(report.Warning, notice))
		}
	}
	f.printed, f.lastLook = notices, now
}

func (f *freezeNotices) namespaces(ctx context.Context, listed []string) []string {
	if f.namespace != "" {
		return []string{f.namespace}
	}
	namespaces := slices.AppendSeq(listed, maps.Keys(f.printed))
	var ledgers corev1.ConfigMapList
	if f.client.List(ctx, &ledgers, client.MatchingFields{metav1.ObjectNameField: disruptionrules.LedgerName}) == nil {
		for _, ledger := range ledgers.Items {
			namespaces = append(namespaces, ledger.Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
