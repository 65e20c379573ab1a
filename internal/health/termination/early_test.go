package termination

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/metasim"
)

func earlySourceOf(t *testing.T, name string, service http.Handler) cloud.NoticeSource {
	t.Helper()
	return sourcesOf(t, name, service).Rebalance
}

func TestRebalanceRecommendationIsAWarningAndNoNotice(t *testing.T) {
	model := cloudsim.New(cloudsim.Config{}, "key")
	i, err := model.Launch(cloudsim.Instance{ID: "i", Spot: true, Account: cloudsim.Account{Cloud: cloudsim.AWS}})
	if err != nil {
		t.Fatal(err)
	}
	node, service := &oneNode{}, metasim.New(model, i)
	h := &Handler{Nodes: node, Source: sourceOf(t, "aws", service), Early: earlySourceOf(t, "aws", service)}
	if err := h.poll(t.Context()); err != nil || node.patches != 0 {
		t.Fatalf("before the warning: %v, and %d writes", err, node.patches)
	}
	if err := errors.Join(model.Rebalance(i.ID), h.poll(t.Context()), h.poll(t.Context())); err != nil {
		t.Fatal(err)
	}
	if c := conditions.Node(&node.Node, conditions.RebalanceRecommended); c.Status != corev1.ConditionTrue ||
		node.patches != 1 {
		t.Errorf("%d writes left %+v", node.patches, node.Status.Conditions)
	}
}

func TestOnlyAClearReplyIsAWarning(t *testing.T) {
	for _, body := range []string{"<html>", "{}", `{"noticeTime":"soon"}`} {
		source := earlySourceOf(t, "aws", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, body)
		}))
		if warning, err := source(t.Context()); warning != "" || err == nil ||
			!strings.Contains(err.Error(), "noticeTime") {
			t.Errorf("%s gave %q, %v", body, warning, err)
		}
	}
	if earlySourceOf(t, "azure", http.NotFoundHandler()) != nil ||
		earlySourceOf(t, "gcp", http.NotFoundHandler()) != nil {
		t.Error("a cloud without an early warning is asked for one")
	}
}

func TestFailingWarningDoesNotHoldTheNoticeBack(t *testing.T) {
	node, down := &oneNode{}, errors.New("down")
	h := &Handler{
		Nodes:  node,
		Source: func(context.Context) (string, error) { return "soon", nil },
		Early:  func(context.Context) (string, error) { return "", down },
	}
	if err := h.poll(t.Context()); !errors.Is(err, down) || node.terminating().Status != corev1.ConditionTrue {
		t.Errorf("got %v and %+v", err, node.Status.Conditions)
	}
}
