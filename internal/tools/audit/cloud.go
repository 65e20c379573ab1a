package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	orphanrules "github.com/muster/muster/internal/orphan/rules"
	"github.com/muster/muster/internal/tools/report"
)

const replaceMachine = "delete the Machine; its MachineSet, if it has one, makes another."

// A cloudAuditor compares the clouds with the cluster.
type cloudAuditor struct {
	*auditor
	claims orphanrules.Claims
	// held holds the key of every instance that some Machine records as its own.
	held map[string]bool
	// joined holds Nodes by the key of their instance.
	joined map[string]*corev1.Node
	// reported holds the checks that have a finding for each Machine.
	reported map[string][]Check
	// seen and accused hold IDs: two sets of credentials can show one instance.
	seen, accused map[string]bool
}

func (a *auditor) checkCloud() {
	if a.cloud == nil {
		a.notChecked("true instance states, duplicates and orphans: that takes --cloud, on a live cluster")
		return
	}
	for _, note := range a.cloud.unread {
		a.cloudUnread("%s", note)
	}
	c := a.newCloudAuditor()
	for _, s := range a.cloud.sites {
		for _, i := range s.instances {
			c.seen[i.ID] = true
		}
		c.checkSite(s)
	}
	a.report.Checked.Instances = len(c.seen)
}

func (a *auditor) cloudUnread(format string, args ...any) {
	a.notChecked(format, args...)
	a.report.CloudIncomplete = true
}

func (a *auditor) newCloudAuditor() cloudAuditor {
	c := cloudAuditor{
		auditor: a, claims: orphanrules.ClaimsOf(a.Machines, a.cloud.providers), held: map[string]bool{},
		joined: map[string]*corev1.Node{}, reported: map[string][]Check{}, seen: map[string]bool{},
		accused: map[string]bool{},
	}
	for _, m := range a.Machines {
		c.held[claimOf(m)] = true
	}
	for _, n := range a.Nodes {
		c.joined[instanceKey(n.Spec.ProviderID)] = n
	}
	for _, f := range a.report.Findings {
		if name := qualified(f.Namespace, f.Name); f.Kind == "Machine" {
			c.reported[name] = append(c.reported[name], f.Check)
		}
	}
	return c
}

func (c cloudAuditor) checkSite(s *site) {
	// An instance is a Machine's by our mark or, when it has none, by its name.
	marked := map[string][]cloud.Instance{}
	for _, i := range s.instances {
		if !i.Ended() && slices.Contains(i.Clusters, s.Cluster) {
			mark := cmp.Or(i.Owner, "name:"+i.Name)
			marked[mark] = append(marked[mark], i)
		}
	}
	for _, m := range c.machines {
		if ref, ok := s.wanted[nameOf(m)]; ok && m.DeletionTimestamp == nil {
			c.checkState(m, s, ref)
			c.checkDuplicates(m, s, ref,
				slices.Concat(marked[cloud.Owner(m.Namespace, m.Name)], marked["name:"+m.Name]))
		}
	}
	if !c.oneNamespace {
		c.checkOrphans(s)
	}
}

// checkState compares what a Machine says of its instance with what the cloud says.
func (c cloudAuditor) checkState(m *machinev1.Machine, s *site, ref cloud.Ref) {
	// Until an instance has been seen running, reads may lag behind it.
	if !identifies(ref) || phase(m) == machinev1.PhaseProvisioning || phase(m) == "" {
		return
	}
	i, exists := s.find(ref)
	failed, recorded := phase(m) == machinev1.PhaseFailed, report.InstanceOf(m).State()
	f := Finding{Check: DeadMachine, Severity: report.Critical,
		Advice: "The instance will not come back, so " + replaceMachine}
	switch {
	case failed && (!exists || i.Ended()):
		return
	case failed:
		f.Check, f.Advice = StateStale, "A failed Machine never recovers. Save what you need from the instance, then "+replaceMachine
		f.Message = fmt.Sprintf("the Machine has failed, yet the cloud says that its instance is %s", i.RawState)
	case !exists && len(s.instances) == 0:
		c.cloudUnread(
			"the instances of %s: the cloud shows none at all, as it would with the credentials of another account", s)
		return
	case !exists:
		f.Message = fmt.Sprintf("the cloud does not have its instance %s, yet the Machine's phase is %s",
			cmp.Or(ref.ProviderID, ref.StatusID, ref.ID), phase(m))
		if node := c.joined[instanceKey(ref.ProviderID)]; conditions.NodeIsReady(node) {
			f.Advice = fmt.Sprintf(
				"Its Node %s is still Ready, so the read may have missed it. Check the account and audit again before you delete the Machine.",
				node.Name,
			)
		}
	case i.Ended():
		f.Message = fmt.Sprintf("the cloud says that its instance is %s, yet the Machine's phase is %s", i.RawState,
			phase(m))
	case i.State == cloud.Stopped || i.State == cloud.Broken:
		f.Check, f.Advice = InstanceStopped, "Start the instance in the cloud, or "+replaceMachine
		f.Message = fmt.Sprintf("the cloud says that its instance is %s, and the Machine says %s", i.RawState,
			cmp.Or(recorded, "nothing"))
	case i.State == cloud.Running && recorded != "" && !strings.EqualFold(recorded, i.RawState):
		f.Check, f.Severity, f.Advice = StateStale, report.Warning, "Check that the controller is running. The original can take ten minutes to notice."
		f.Message = fmt.Sprintf("the cloud says that its instance is %s, and the Machine says %s", i.RawState, recorded)
	default:
		return
	}
	if !slices.Contains(c.reported[nameOf(m)], f.Check) {
		c.found(m, f)
	}
}

// checkDuplicates gives a command only while the Machine's own instance lives:
// otherwise the one that it would remove may be the one at work.
func (c cloudAuditor) checkDuplicates(m *machinev1.Machine, s *site, ref cloud.Ref, candidates []cloud.Instance) {
	own, exists := s.find(ref)
	if !identifies(ref) && len(candidates) < 2 {
		return
	}
	for _, i := range candidates {
		if i.ID == own.ID || c.held[instanceKey(i.ProviderID)] || c.accused[i.ID] {
			continue
		}
		c.accused[i.ID] = true
		f := Finding{
			Check: DuplicateInstance, Severity: report.Warning, Instance: i.ProviderID, Since: i.Created,
			Message: fmt.Sprintf("instance %s (%s) was launched under its name, and is not the one that it records",
				i.StatusID, i.RawState),
			Advice: "The Machine records no live instance, so find out which is in use before you remove any.",
		}
		if exists && !own.Ended() {
			f.Message += ", " + own.StatusID
			f.Advice, f.Command = c.removal(i)
		}
		c.found(m, f)
	}
}

func (c cloudAuditor) checkOrphans(s *site) {
	for _, i := range c.claims.Unclaimed(s.Cluster, s.instances) {
		node := c.joined[instanceKey(i.ProviderID)]
		if c.accused[i.ID] || node != nil && node.Annotations[clusterAPIAnnotation] != "" {
			continue
		}
		if mapi.IsControlPlane(nil, node) {
			c.notChecked("whether the instances of control-plane Nodes that have no Machine are still needed")
			continue
		}
		c.accused[i.ID] = true
		f := Finding{
			Check: OrphanedInstance, Severity: report.Warning, Kind: "Instance", Name: cmp.Or(i.Name, i.ID),
			Instance: i.ProviderID, Since: i.Created.UTC(),
			Message: fmt.Sprintf("instance %s (%s) carries the tag of cluster %s, and belongs to no Machine",
				i.StatusID, i.RawState, s.Cluster),
		}
		f.Advice, f.Command = c.removal(i)
		c.report.Findings = append(c.report.Findings, f)
	}
}

func (c cloudAuditor) removal(i cloud.Instance) (advice, command string) {
	if c.Nodes == nil {
		return "It may be a Node, even of the control plane. Audit again with the right to list Nodes before you remove it.", ""
	}
	advice = "If nothing needs it, remove it"
	if node := c.joined[instanceKey(i.ProviderID)]; node != nil {
		advice = fmt.Sprintf("It is Node %s. If nothing needs it, drain that Node and then remove the instance",
			node.Name)
	}
	if command = removalCommand(i); command == "" {
		return advice + " in the cloud's console.", ""
	}
	return advice + ":", command
}
