package shadow

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/disruption/ledger"
	"github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

// This file withholds the writes to the ledger.

// withheldLedgers serves one controller. A pass sees the claims that other subjects' latest passes would have stored,
// so that several sets are not each given a budget's last place. It does not see its own subject's, so it is
// allowed the same deletions as the pass before.
type withheldLedgers struct {
	ledger.API
	shadow *Shadow

	// These describe the pass under way. read has the claims that it was shown, and made those that it has added.
	subject    subject
	read, made []rules.Claim
}

// serve returns a controller that tells the ledgers of its passes. It must have one worker.
func (l *withheldLedgers) serve(c loop.Controller) loop.Controller {
	reconcile := c.Reconcile
	c.Reconcile = func(ctx context.Context, key loop.Key) (time.Duration, error) {
		l.subject, l.read, l.made = subject{c.Name, key}, nil, nil
		requeue, err := reconcile(ctx, key)
		if err != nil {
			return 0, err
		}
		l.shadow.setClaims(l.subject, l.made)
		if len(l.made) > 0 {
			// A claim lapses unless it is renewed.
			requeue = sched.Sooner(requeue, withheldRequeue)
		}
		return requeue, nil
	}
	return c
}

func (l *withheldLedgers) Ledger(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	object, err := l.API.Ledger(ctx, namespace)
	stored := rules.Decode(namespace, object)
	if err != nil || stored.Err != nil {
		return object, err
	}
	shown := stored.Ledger
	withheld := claimsBesides(l.shadow.claimsOfOthers(l.subject), shown.Claims)
	shown.Claims = append(shown.Claims, withheld...)
	l.read = shown.Claims
	if len(withheld) == 0 {
		return object, nil
	}
	return stored.ConfigMap(shown), nil
}

// FreshLedger reads the cache, because a claim that is never stored needs no current ledger.
func (l *withheldLedgers) FreshLedger(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	return l.Ledger(ctx, namespace)
}

func (l *withheldLedgers) WriteLedger(_ context.Context, object *corev1.ConfigMap) error {
	l.made = claimsBesides(rules.Decode(object.Namespace, object).Ledger.Claims, l.read)
	return nil
}

// claimsBesides removes the claims for Machines that have one among the known claims.
func claimsBesides(claims, known []rules.Claim) []rules.Claim {
	return slices.DeleteFunc(claims, func(c rules.Claim) bool {
		return slices.ContainsFunc(known, func(k rules.Claim) bool { return k.UID == c.UID })
	})
}

func (s *Shadow) setClaims(of subject, claims []rules.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claims[of] = claims; len(claims) == 0 {
		delete(s.claims, of)
	}
}

// claimsOfOthers returns the withheld claims of the other subjects in a subject's namespace, the oldest first.
func (s *Shadow) claimsOfOthers(of subject) (claims []rules.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for other, made := range s.claims {
		if other != of && other.key.Namespace == of.key.Namespace {
			claims = append(claims, made...)
		}
	}
	slices.SortStableFunc(claims, func(a, b rules.Claim) int { return a.At.Compare(b.At) })
	return claims
}
