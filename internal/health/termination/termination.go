// Package termination runs on an interruptible instance. It turns the cloud's notice
// that the instance will be reclaimed into a Node condition, on which a health
// check then acts, and its early warning into another, for a MachineSetPolicy.
package termination

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
)

// requestTimeout limits each request to the API server.
const requestTimeout = 5 * time.Second

// requested is the original's reason.
const requested = "TerminationRequested"

// A signal is a Node condition, with its reasons for being true and false.
type signal struct {
	condition       corev1.NodeConditionType
	raised, cleared string
}

var (
	terminating = signal{conditions.NodeTerminating, requested, "NoTerminationNotice"}
	atRisk      = signal{conditions.RebalanceRecommended, "SpotInstanceAtRisk", "NoRecommendation"}
)

// news is what a Source has said.
type news struct {
	// text outlives a failure to store it, for the metadata service may be first to go.
	text string
	// stored says that the Node has the condition that text calls for.
	stored bool
}

// Nodes is all that the handler asks of Kubernetes.
type Nodes interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (*corev1.Node, error)
	// PatchStatus takes a strategic merge patch.
	PatchStatus(ctx context.Context, name string, data []byte) (*corev1.Node, error)
}

// Handler watches for one Node's notice.
type Handler struct {
	Source cloud.NoticeSource
	// Early is nil on a cloud that has no early warning.
	Early    cloud.NoticeSource
	Nodes    Nodes
	Node     string
	Interval time.Duration

	notice, warning news
}

// Run polls until ctx ends. It goes on after a notice, because a DaemonSet would
// only restart it. Only a Node that is absent or forbidden at the start is fatal.
func (h *Handler) Run(ctx context.Context) error {
	if _, err := h.node(ctx); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return err
	}
	log := logr.FromContextOrDiscard(ctx)
	ticker := time.NewTicker(h.Interval)
	defer ticker.Stop()
	for {
		if err := h.poll(ctx); err != nil && ctx.Err() == nil {
			log.Error(err, "Will try again")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// poll reaches the API server only when it has news. The notice goes first, and
// never waits for the early warning.
func (h *Handler) poll(ctx context.Context) error {
	err := h.relay(ctx, h.Source, terminating, &h.notice)
	if h.Early != nil {
		err = errors.Join(err, h.relay(ctx, h.Early, atRisk, &h.warning))
	}
	return err
}

func (h *Handler) relay(ctx context.Context, source cloud.NoticeSource, s signal, n *news) error {
	if n.text == "" {
		text, err := source(ctx)
		if err != nil {
			return fmt.Errorf("ask the metadata service: %w", err)
		}
		if text != "" {
			*n = news{text: text}
			logr.FromContextOrDiscard(ctx).Info("Received a notice", "notice", text)
		}
	}
	if n.stored {
		return nil
	}
	err := h.store(ctx, s, n.text)
	n.stored = err == nil
	return err
}

func (h *Handler) store(ctx context.Context, s signal, text string) error {
	node, err := h.node(ctx)
	if err != nil {
		return err
	}
	have := conditions.Node(node, s.condition)
	switch marked := have.Status == corev1.ConditionTrue; {
	case text != "" && !marked:
		return h.set(ctx, s.condition, corev1.ConditionTrue, s.raised, text)
	case text == "" && marked && have.Reason == s.raised:
		// A preempted instance can be started again, and finds its old Node.
		return h.set(ctx, s.condition, corev1.ConditionFalse, s.cleared,
			"The cloud no longer has a notice for this instance")
	}
	return nil
}

func (h *Handler) node(ctx context.Context) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := h.Nodes.Get(ctx, h.Node, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Node %s: %w", h.Node, err)
	}
	return node, nil
}

// set patches one condition, and so neither conflicts with the kubelet nor undoes its writes.
func (h *Handler) set(
	ctx context.Context, condition corev1.NodeConditionType, status corev1.ConditionStatus, reason, message string,
) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	now := metav1.Now()
	patch, err := json.Marshal(map[string]map[string][]corev1.NodeCondition{"status": {"conditions": {{
		Type: condition, Status: status, Reason: reason, Message: message, LastHeartbeatTime: now,
		LastTransitionTime: now,
	}}}})
	if err != nil {
		return err
	}
	if _, err := h.Nodes.PatchStatus(ctx, h.Node, patch); err != nil {
		return fmt.Errorf("set %s=%s on Node %s: %w", condition, status, h.Node, err)
	}
	logr.FromContextOrDiscard(ctx).Info("Marked the Node", string(condition), status)
	return nil
}
