package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

type setPage struct {
	detail
	Row     setRow     `json:"row"`
	Facts   []fact     `json:"facts"`
	Budgets []identity `json:"budgets,omitempty"`
	// Policy is nil for a set without one.
	Policy *policyPage `json:"policy,omitempty"`
}

func (c *Console) getSet(r *http.Request) (page setPage, err error) {
	s, err := c.cluster.sets.require("MachineSet", keyOf(r))
	if err != nil {
		return page, err
	}
	policy := c.cluster.policyOf(s)
	page.Row = c.presenter.setRow(s, policy)
	page.Policy = c.newPolicyPage(s, policy, time.Now())
	page.Budgets = c.cluster.budgetsCovering(s)
	zone := page.Row.Zone
	if policy != nil && len(policy.Spec.Zones) > 0 {
		zone = "" // The policy's zones replace the template's.
	}
	page.Facts = []fact{
		{"Type", page.Row.Type}, {"Zone", zone},
		{"Delete policy", cmp.Or(s.Spec.DeletePolicy, string(machinev1.RandomMachineSetDeletePolicy))},
		{"Autoscaler", autoscalerRange(s)}, {"Selector", selectorLines(s.Spec.Selector)},
	}
	page.detail, err = c.detail("MachineSet", s, s.Status.Conditions)
	return page, err
}

// selectorLines puts each requirement on a line of its own.
func selectorLines(selector metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return err.Error()
	}
	requirements, _ := parsed.Requirements()
	var lines []string
	for _, r := range requirements {
		lines = append(lines, r.String())
	}
	return strings.Join(lines, "\n")
}

// autoscalerRange returns "" for a set that the cluster autoscaler ignores.
func autoscalerRange(s *machinev1.MachineSet) string {
	least, managed := mapi.AutoscalerMin(s)
	if !managed {
		return ""
	}
	return fmt.Sprintf("%d to %s", least, s.Annotations[mapi.AutoscalerMaxAnnotation])
}

// A scaling is a change of replicas that the user has confirmed. It applies only to the set with that UID,
// and only while the set still has From replicas.
type scaling struct {
	UID      types.UID `json:"uid"`
	From     int32     `json:"from"`
	Replicas *int32    `json:"replicas"`
}

type scalePreview struct {
	Request      scaling       `json:"request"`
	Consequences []consequence `json:"consequences"`
}

var badReplicas = fmt.Sprintf("replicas must be a whole number from 0 to %d", machinesetrules.MaxReplicas)

func (c *Console) previewScale(r *http.Request) (scalePreview, error) {
	s, err := c.cluster.sets.require("MachineSet", keyOf(r))
	if err != nil {
		return scalePreview{}, err
	}
	replicas, err := strconv.ParseInt(r.URL.Query().Get("replicas"), 10, 32)
	if err != nil || replicas < 0 || replicas > machinesetrules.MaxReplicas {
		return scalePreview{}, refuse(http.StatusBadRequest, "%s", badReplicas)
	}
	request := scaling{UID: s.UID, From: int32(mapi.Replicas(s)), Replicas: new(int32(replicas))}
	scaled := s.DeepCopy()
	scaled.Spec.Replicas = request.Replicas
	list := c.scaleConsequences(r.Context(), s, scaled, c.cluster.policyOf(s), c.forecast(r.Context(), scaled))
	return scalePreview{Request: request, Consequences: list}, nil
}

func (c *cluster) membersOf(s *machinev1.MachineSet) []*machinev1.Machine {
	return machinesetrules.Members(s, c.machines.Sorted())
}

// scale writes the scale subresource, so that the user needs no permission to edit the template.
func (c *Console) scale(ctx context.Context, key client.ObjectKey, want scaling) error {
	if want.Replicas == nil || *want.Replicas < 0 || *want.Replicas > machinesetrules.MaxReplicas {
		return refuse(http.StatusBadRequest, "%s", badReplicas)
	}
	if _, err := c.cluster.sets.require("MachineSet", key); err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		s := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		var scale autoscalingv1.Scale
		if err := c.Client.SubResource("scale").Get(ctx, s, &scale); err != nil {
			return err
		}
		switch {
		case scale.UID != want.UID:
			return refuse(http.StatusConflict, "another MachineSet has taken the name %s, so nothing was scaled",
				key.Name)
		case scale.Spec.Replicas != want.From:
			return refuse(http.StatusConflict, "%s has meanwhile been scaled to %d, so it was left as it is", key.Name,
				scale.Spec.Replicas)
		}
		scale.Spec.Replicas = *want.Replicas
		return c.Client.SubResource("scale").Update(ctx, s, client.WithSubResourceBody(&scale))
	})
}
