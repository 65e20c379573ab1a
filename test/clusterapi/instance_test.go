//go:build clusterapi

package clusterapi

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim/ec2sim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

// settings are what the provider can change on a running instance.
type settings struct {
	Tags     map[string]string
	Volumes  []ec2sim.Volume
	Groups   []string
	Metadata ec2sim.MetadataOptions
}

func (w *world) settings(m *machinev1.Machine) settings {
	w.t.Helper()
	i := w.Instance(m.Name)
	return settings{i.Tags, ec2sim.Volumes(i), ec2sim.SecurityGroups(i), ec2sim.MetadataOptionsOf(i)}
}

func (w *world) awaitSettings(m *machinev1.Machine, want settings) {
	w.t.Helper()
	w.Eventually("the settings of "+m.Name, func() error {
		if got := w.settings(m); !reflect.DeepEqual(got, want) {
			return fmt.Errorf("they are %+v, want %+v", got, want)
		}
		return nil
	})
}

// awaitProvider waits until the provider has given an AWSMachine a condition.
func (w *world) awaitProvider(m *machinev1.Machine, kind clusterv1.ConditionType, status corev1.ConditionStatus) {
	w.t.Helper()
	object := w.awsMachine(m)
	w.Await(object, fmt.Sprintf("to have %s=%s", kind, status), func() bool {
		typed, err := read[awsMachine](object)
		return err == nil && slices.ContainsFunc(typed.Status.Conditions, func(c clusterv1.Condition) bool {
			return c.Type == kind && c.Status == status
		})
	})
}

func (w *world) handOver(api machinev1.MachineAuthority, machines ...*machinev1.Machine) {
	w.t.Helper()
	for _, m := range machines {
		w.request(api, m)
		w.awaitAuthority(api, m)
	}
}

func (w *world) editSpec(m *machinev1.Machine, edit func(*machinev1.AWSMachineProviderConfig)) {
	w.t.Helper()
	harness.EditProviderSpec(w.Tenant, &m.Spec, edit)
}

func TestHandOverChangesOnlyTheHopLimitOfAnInstance(t *testing.T) {
	withMuster(t, func(w *world) {
		m := w.machine("a", machineAPI)
		w.running(m)
		want, spec, object := w.settings(m), m.Spec.ProviderSpec.DeepCopy(), w.awsMachine(m)
		w.Get(object)
		created := object.GetUID()
		// Somebody has given the instance another group and a second hop.
		id := w.Instance(m.Name).ID
		want.Groups = append(want.Groups, "sg-added")
		found, err := w.ec2().DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
		must(t, err)
		_, err = w.ec2().ModifyNetworkInterfaceAttribute(t.Context(), &ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: found.Reservations[0].Instances[0].NetworkInterfaces[0].NetworkInterfaceId,
			Groups:             want.Groups,
		})
		must(t, err)
		_, err = w.ec2().ModifyInstanceMetadataOptions(t.Context(),
			&ec2.ModifyInstanceMetadataOptionsInput{InstanceId: &id, HttpPutResponseHopLimit: new(int32(2))})
		must(t, err)

		w.handOver(clusterAPI, m)
		w.awaitProvider(m, groupsReady, corev1.ConditionTrue)
		w.awaitSettings(m, want)
		w.handOver(machineAPI, m)
		w.awaitQuiet()
		w.awaitSettings(m, want)
		if w.Get(object); object.GetUID() != created {
			t.Error("the AWSMachine was replaced")
		}
		if !reflect.DeepEqual(&m.Spec.ProviderSpec, spec) {
			t.Errorf("the providerSpec became %s", m.Spec.ProviderSpec.Value.Raw)
		}
	})
}

func TestBothAPIsLaunchAlikeAndEditsSurviveTheHandBack(t *testing.T) {
	withMuster(t, func(w *world) {
		ours, theirs := w.machine("ours", machineAPI), w.machine("theirs", clusterAPI)
		// The AWSMachine asks for Ignition whatever the user data is, so that nothing wraps or compresses it.
		w.SetUserData(&ours.Spec, "#cloud-config")
		w.editSpec(ours, func(s *machinev1.AWSMachineProviderConfig) {
			s.SpotMarketOptions = &machinev1.SpotMarketOptions{}
		})
		theirs.Spec.ProviderSpec = *ours.Spec.ProviderSpec.DeepCopy()
		w.running(ours, theirs)
		w.awaitProvider(theirs, groupsReady, corev1.ConditionTrue)
		if i := w.Instance(theirs.Name); !i.Spot || string(i.UserData) != "#cloud-config" {
			t.Errorf("the instance is not what the Machine asks for: %+v", i)
		}
		model, want := w.settings(ours), w.settings(theirs)
		if !slices.Equal(want.Groups, model.Groups) || want.Metadata != model.Metadata {
			t.Errorf("Cluster API launched with %+v, and Muster with %+v", want, model)
		}

		must(t, w.patch(w.awsMachine(theirs), `{"spec": {"additionalTags": {"team": null, "cost": "shared"},
			"additionalSecurityGroups": [{"id": "sg-new"}]}}`))
		delete(want.Tags, "team")
		want.Tags["cost"], want.Groups = "shared", []string{"sg-new"}
		want.Volumes[0].Tags = maps.Clone(want.Tags)
		w.awaitSettings(theirs, want)
		w.handOver(machineAPI, theirs)
		w.requireSaid(string(theirs.Spec.ProviderSpec.Value.Raw), "shared", "sg-new")
		w.awaitQuiet()
		w.awaitSettings(theirs, want)
	})
}

func TestEachAPIReleasesTheHostThatTheOtherAllocated(t *testing.T) {
	withMuster(t, func(w *world) {
		ours, theirs := w.machine("ours", machineAPI), w.machine("theirs", clusterAPI)
		for _, m := range []*machinev1.Machine{ours, theirs} {
			w.editSpec(m, func(s *machinev1.AWSMachineProviderConfig) {
				s.Placement.Tenancy = machinev1.HostTenancy
				s.Placement.Host = &machinev1.HostPlacement{
					Affinity: new(machinev1.HostAffinityDedicatedHost),
					DedicatedHost: &machinev1.DedicatedHost{
						AllocationStrategy: new(machinev1.AllocationStrategyDynamic),
					},
				}
			})
		}
		w.running(ours, theirs)
		w.handOver(clusterAPI, ours)
		w.handOver(machineAPI, theirs)
		if hosts := w.SideResources(); len(hosts) != 2 {
			t.Fatalf("the hosts are %v, want two", hosts)
		}
		w.Delete(ours, theirs)
		w.awaitNothingLeft()
		w.requireLaunches(1, 1)
		if hosts := w.SideResources(); len(hosts) > 0 {
			t.Errorf("%v leaked", hosts)
		}
	})
}

// The provider's search by tags would miss a stopped instance, so only the providerID prevents a second one.
func TestStoppedInstanceIsHandedOverAndTerminated(t *testing.T) {
	withMuster(t, func(w *world) {
		m := w.machine("a", machineAPI)
		w.running(m)
		w.Act(control.Stop, w.Instance(m.Name))
		stopped := func() bool { return m.Annotations[mapi.StateAnnotation] == "stopped" }
		w.Await(m, "to be stopped", stopped)

		w.handOver(clusterAPI, m)
		w.awaitProvider(m, instanceReady, corev1.ConditionFalse)
		w.Await(m, "to be stopped still", stopped)
		w.handOver(machineAPI, m)
		w.handOver(clusterAPI, m)
		w.Delete(m)
		w.awaitNothingLeft()
		w.requireLaunches(1, 0)
	})
}

func TestInstanceThatEndsUnderClusterAPIIsNotLaunchedAgain(t *testing.T) {
	withMuster(t, func(w *world) {
		kept, returned := w.machine("kept", clusterAPI), w.machine("returned", clusterAPI)
		w.running(kept, returned)
		for _, m := range []*machinev1.Machine{kept, returned} {
			w.Act(control.Terminate, w.Instance(m.Name))
		}
		for _, m := range []*machinev1.Machine{kept, returned} {
			w.Eventually("the end of "+m.Name+" to show", func() error {
				// The provider reads the cloud again only at a change, or at a resync.
				err := w.patch(w.awsMachine(m), `{"metadata": {"annotations": {"nudge": "%d"}}}`, len(w.Calls()))
				if w.Get(m); m.Status.ErrorMessage == nil {
					return errors.Join(err, errors.New("it has no errorMessage"))
				}
				return nil
			})
		}
		w.request(machineAPI, returned)
		w.AwaitPhase(returned, machinev1.PhaseFailed)

		w.Delete(kept, returned)
		w.awaitNothingLeft()
		w.requireLaunches(0, 2)
	})
}

// With such a Secret the provider would neither finish a pass nor ever terminate the instance.
func TestSecretThatTheProviderCannotReadBlocksTheHandOverOfARunningMachine(t *testing.T) {
	withMuster(t, func(w *world) {
		secret := &corev1.Secret{ObjectMeta: w.twinMeta("worker-user-data"),
			StringData: map[string]string{"userData": "{}"}}
		w.Create(secret)
		m := w.machine("a", machineAPI)
		w.running(m)
		w.request(clusterAPI, m)
		w.awaitHeldUp(m, conditions.UserDataMissing, secret.Name, "value")

		must(t, w.patch(secret, `{"stringData": {"value": "{}"}}`))
		w.awaitAuthority(clusterAPI, m)
		w.Delete(m)
		w.awaitNothingLeft()
	})
}

func TestPublicAddressNeedsTheAWSClusterToListItsSubnet(t *testing.T) {
	withMuster(t, func(w *world) {
		m := w.machine("a", clusterAPI)
		w.editSpec(m, func(s *machinev1.AWSMachineProviderConfig) {
			s.PublicIP, s.Subnet = new(true), machinev1.AWSResourceReference{ID: new("subnet-public")}
		})
		w.Create(m)
		w.Await(m, "to say why it cannot launch", func() bool {
			if object := w.awsMachine(m); w.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object) == nil {
				w.awaitProvider(m, instanceReady, corev1.ConditionFalse)
				t.Fatal("it was given to a provider that cannot launch it")
			}
			return containsAll(conditions.Get(m.Status.Conditions, conditions.Synchronized).Message,
				[]string{"publicIp", "network.subnets"})
		})

		must(t, w.patch(infraObject("AWSCluster", w.twinNamespace, w.ClusterID), `{"spec": {"network": {"subnets":
			[{"id": "subnet-public", "availabilityZone": "us-east-1a", "isPublic": true}]}}}`))
		w.AwaitPhase(m, machinev1.PhaseRunning)
		w.requireLaunches(0, 1)
	})
}
