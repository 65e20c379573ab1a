package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/census"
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
	owners orphanrules.References
	// recorded has the key of every instance that some Machine records as its own.
	recorded map[string]bool
	// nodeByInstance has the Nodes by the key of their instance, whether or not they have a Machine.
	nodeByInstance map[string]*corev1.Node
	// machineChecks lists, for each Machine, the checks that already have a finding.
	machineChecks map[string][]Check
	// seen has the IDs of all instances, and flagged the IDs of those that have a finding. Both prevent
	// double counting, because two sets of credentials can show the same instance.
	seen, flagged map[string]bool
}

func (a *auditor) checkCloud() {
	if a.cloud == nil {
		a.noteNotChecked("true instance states, duplicates and orphans: that takes --cloud, on a live cluster")
		return
	}
	for _, note := range a.cloud.unread {
		a.noteCloudUnread("%s", note)
	}
	c := a.newCloudAuditor()
	for _, s := range a.cloud.accounts {
		for _, i := range s.Instances {
			c.seen[i.ID] = true
		}
		c.checkAccount(s)
	}
	a.report.Checked.Instances = len(c.seen)
}

func (a *auditor) noteCloudUnread(format string, args ...any) {
	a.noteNotChecked(format, args...)
	a.report.CloudIncomplete = true
}

func (a *auditor) newCloudAuditor() cloudAuditor {
	c := cloudAuditor{
		auditor: a, owners: orphanrules.ReferencesOf(a.Machines, a.Providers),
		recorded: map[string]bool{}, nodeByInstance: map[string]*corev1.Node{}, machineChecks: map[string][]Check{},
		seen: map[string]bool{}, flagged: map[string]bool{},
	}
	for _, m := range a.Machines {
		c.recorded[a.keys.ofMachine(m)] = true
	}
	for _, n := range a.Nodes {
		c.nodeByInstance[a.keys.ofProviderID(n.Spec.ProviderID)] = n
	}
	for _, f := range a.report.Findings {
		if f.Kind == "Machine" {
			name := qualified(f.Namespace, f.Name)
			c.machineChecks[name] = append(c.machineChecks[name], f.Check)
		}
	}
	return c
}

// nodeOfInstance returns the Node that runs on an instance, or nil.
func (c cloudAuditor) nodeOfInstance(providerID string) *corev1.Node {
	return c.nodeByInstance[c.keys.ofProviderID(providerID)]
}

func (c cloudAuditor) checkAccount(s *census.Account) {
	// An instance belongs to the Machine in its owner tag or, without that tag, to the Machine of the same name.
	byOwner := map[string][]cloud.Instance{}
	for _, i := range s.Instances {
		if !i.Ended() && slices.Contains(i.Clusters, s.Cluster) {
			owner := cmp.Or(i.Owner, "name:"+i.Name)
			byOwner[owner] = append(byOwner[owner], i)
		}
	}
	for _, m := range c.machines {
		if ref, ok := s.Wanted[client.ObjectKeyFromObject(m)]; ok && m.DeletionTimestamp == nil {
			c.checkState(m, s, ref)
			c.checkDuplicates(m, s, ref,
				slices.Concat(byOwner[cloud.Owner(m.Namespace, m.Name)], byOwner["name:"+m.Name]))
		}
	}
	if !c.oneNamespace {
		c.checkOrphans(s)
	}
}

// checkState compares what a Machine says of its instance with what the cloud says.
func (c cloudAuditor) checkState(m *machinev1.Machine, s *census.Account, ref cloud.Ref) {
	// Until an instance has been seen running, reads may lag behind it.
	if !census.HasID(ref) || mapi.Phase(m) == machinev1.PhaseProvisioning || mapi.Phase(m) == "" {
		return
	}
	i, exists := s.Find(ref)
	gone := !exists || i.Ended()
	recorded := c.reporter.InstanceOf(m).State
	f := Finding{Check: DeadMachine, Severity: report.Critical,
		Advice: "The instance will not come back, so " + replaceMachine}
	switch {
	case mapi.IsFailed(m) && gone:
		return
	case mapi.IsFailed(m):
		f.Check = StateStale
		f.Advice = "A failed Machine never recovers. Save what you need from the instance, then " + replaceMachine
		f.Message = fmt.Sprintf("the Machine has failed, yet the cloud says that its instance is %s", i.RawState)
	case !exists && len(s.Instances) == 0:
		c.noteCloudUnread(
			"the instances of %s: the cloud shows none at all, as it would with the credentials of another account", s)
		return
	case !exists:
		f.Message = fmt.Sprintf("the cloud does not have its instance %s, yet the Machine's phase is %s",
			census.IDOf(ref), mapi.Phase(m))
		if node := c.nodeOfInstance(ref.ProviderID); conditions.NodeIsReady(node) {
			f.Advice = fmt.Sprintf("Its Node %s is still Ready, so the read may have missed it. "+
				"Check the account and audit again before you delete the Machine.", node.Name)
		}
	case i.Ended():
		f.Message = fmt.Sprintf("the cloud says that its instance is %s, yet the Machine's phase is %s", i.RawState,
			mapi.Phase(m))
	case i.State == cloud.Stopped || i.State == cloud.Broken:
		f.Check = InstanceStopped
		f.Advice = "Start the instance in the cloud, or " + replaceMachine
		f.Message = fmt.Sprintf("the cloud says that its instance is %s, and the Machine says %s", i.RawState,
			cmp.Or(recorded, "nothing"))
	case i.State == cloud.Running && recorded != "" && !strings.EqualFold(recorded, i.RawState):
		f.Check, f.Severity = StateStale, report.Warning
		f.Advice = "Check that the controller is running. The original can take ten minutes to notice."
		f.Message = fmt.Sprintf("the cloud says that its instance is %s, and the Machine says %s", i.RawState, recorded)
	default:
		return
	}
	if !slices.Contains(c.machineChecks[nameOf(m)], f.Check) {
		c.addFinding(m, f)
	}
}

// checkDuplicates reports other instances that were launched for a Machine. It suggests a removal command
// only while the Machine's own instance exists, because otherwise the duplicate may be the instance in use.
func (c cloudAuditor) checkDuplicates(
	m *machinev1.Machine, s *census.Account, ref cloud.Ref, candidates []cloud.Instance,
) {
	own, exists := s.Find(ref)
	if !census.HasID(ref) && len(candidates) < 2 {
		return
	}
	for _, i := range candidates {
		if i.ID == own.ID || c.recorded[c.keys.ofProviderID(i.ProviderID)] || c.flagged[i.ID] {
			continue
		}
		c.flagged[i.ID] = true
		f := Finding{
			Check: DuplicateInstance, Severity: report.Warning, Instance: i.ProviderID, Since: i.Created,
			Message: fmt.Sprintf("instance %s (%s) was launched under its name, and is not the one that it records",
				i.StatusID, i.RawState),
			Advice: "The Machine records no live instance, so find out which is in use before you remove any.",
		}
		if exists && !own.Ended() {
			f.Message += ", " + own.StatusID
			f.Advice, f.Command = c.removalAdvice(i)
		}
		c.addFinding(m, f)
	}
}

func (c cloudAuditor) checkOrphans(s *census.Account) {
	for _, i := range c.owners.Unreferenced(s.Cluster, s.Instances) {
		node := c.nodeOfInstance(i.ProviderID)
		ownedByClusterAPI := node != nil && node.Annotations[clusterAPIAnnotation] != ""
		if c.flagged[i.ID] || ownedByClusterAPI {
			continue
		}
		if mapi.IsControlPlane(nil, node) {
			c.noteNotChecked("whether the instances of control-plane Nodes that have no Machine are still needed")
			continue
		}
		c.flagged[i.ID] = true
		f := Finding{
			Check: OrphanedInstance, Severity: report.Warning, Kind: "Instance", Name: cmp.Or(i.Name, i.ID),
			Instance: i.ProviderID, Since: i.Created.UTC(),
			Message: fmt.Sprintf("instance %s (%s) carries the tag of cluster %s, and belongs to no Machine",
				i.StatusID, i.RawState, s.Cluster),
		}
		f.Advice, f.Command = c.removalAdvice(i)
		c.report.Findings = append(c.report.Findings, f)
	}
}

func (c cloudAuditor) removalAdvice(i cloud.Instance) (advice, command string) {
	if c.Nodes == nil {
		return "It may be a Node, even of the control plane. " +
			"Audit again with the right to list Nodes before you remove it.", ""
	}
	advice = "If nothing needs it, remove it"
	if node := c.nodeOfInstance(i.ProviderID); node != nil {
		advice = fmt.Sprintf("It is Node %s. If nothing needs it, drain that Node and then remove the instance",
			node.Name)
	}
	command = removalCommand(c.Providers, i)
	if command == "" {
		return advice + " in the cloud's console.", ""
	}
	return advice + ":", command
}
