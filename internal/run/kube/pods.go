package kube

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// This file reads the pods that decide which Machines can be spared.

// SurveyPods reads the API server.
func (c *Cluster) SurveyPods(ctx context.Context, nodes []string, now time.Time) (*disruptionrules.PodSurvey, error) {
	return SurveyPods(ctx, c.fresh, nodes, now)
}

// SurveyPods lists the pods of each Node, or for many Nodes those of the cluster.
func SurveyPods(
	ctx context.Context, from client.Reader, nodes []string, now time.Time,
) (*disruptionrules.PodSurvey, error) {
	var budgets policyv1.PodDisruptionBudgetList
	if err := from.List(ctx, &budgets); err != nil {
		// The budgets only change the order of a rollout, because evictions honour them anyway.
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot prefer the Machines whose pods can be evicted")
	}
	survey := disruptionrules.NewPodSurvey(budgets.Items, now)
	var selectors []fields.Selector
	for _, node := range nodes {
		selectors = append(selectors, fields.OneTermEqualSelector("spec.nodeName", node))
	}
	if len(selectors) > manyObjects {
		selectors = []fields.Selector{fields.OneTermNotEqualSelector("spec.nodeName", "")}
	}
	for _, selector := range selectors {
		if err := EachPod(ctx, from, survey.Add, client.MatchingFieldsSelector{Selector: selector}); err != nil {
			return survey, err
		}
	}
	return survey, nil
}

// EachPod lists pods a page at a time, so that few are in memory at once.
func EachPod(ctx context.Context, from client.Reader, visit func(*corev1.Pod), options ...client.ListOption) error {
	for next, more := "", true; more; more = next != "" {
		var page corev1.PodList
		paging := []client.ListOption{client.Limit(podPage), client.Continue(next)}
		if err := from.List(ctx, &page, append(paging, options...)...); err != nil {
			return err
		}
		for _, pod := range pointers(page.Items) {
			visit(pod)
		}
		next = page.Continue
	}
	return nil
}
