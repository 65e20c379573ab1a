package gcesim

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"path"
	"regexp"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The Kinds of the model's resources that make up load balancers.
const (
	// MemberKind is an instance's place in a target pool or an instance group.
	// Its ID is the relative names of the two, joined by a slash.
	MemberKind = "member"
	// GroupKind is an instance group.
	GroupKind = "instance-group"
	// BackendServiceKind is a backend service that has been changed. Its Detail
	// is the service in the API's JSON.
	BackendServiceKind = "backend-service"
)

var instancePath = regexp.MustCompile(`^projects/[^/]+/zones/([^/]+)-[a-z]/instances/[^/]+$`)

// members returns the links of the instances in a pool or a group.
func (f *front) members(s scope, holder string) []string {
	var links []string
	for _, r := range f.children(s, MemberKind, holder) {
		links = append(links, linkPrefix+strings.TrimPrefix(r.ID, holder+"/"))
	}
	return links
}

// standing returns the relative name of something that every region has.
func (r *request) standing(collection string) (string, *refusal) {
	name := r.path(collection, r.PathValue("name"))
	if missing(name) {
		return "", notFound(name)
	}
	return name, nil
}

func (f *front) getPool(r *request) (proto.Message, *refusal) {
	pool, refused := r.standing("targetPools")
	if refused != nil {
		return nil, refused
	}
	return &computepb.TargetPool{
		Kind: new("compute#targetPool"), Name: new(path.Base(pool)), SelfLink: new(linkPrefix + pool),
		Instances: f.members(r.scope, pool),
	}, nil
}

// A referenceList is the body of a call that adds or removes instances.
type referenceList interface {
	proto.Message
	GetInstances() []*computepb.InstanceReference
}

// A memberEdit adds or removes one instance. It is given the instance's relative
// name and the ID of its membership.
type memberEdit func(instance, memberID string) *refusal

// editMembers applies an edit to each instance that the body names.
func (f *front) editMembers(
	r *request, holder, kind string, body referenceList, edit memberEdit,
) (proto.Message, *refusal) {
	if refused := r.decode(body); refused != nil {
		return nil, refused
	}
	for _, ref := range body.GetInstances() {
		instance := r.relative(ref.GetInstance())
		if m := instancePath.FindStringSubmatch(instance); m == nil || m[1] != r.region {
			return nil, invalid("resource.instances[0].instance", ref.GetInstance(),
				"Must be an instance in the same region.")
		}
		if refused := edit(instance, holder+"/"+instance); refused != nil {
			return nil, refused
		}
	}
	return f.accepted(r.scope, kind, holder), nil
}

// addToPool stores links, whether or not they lead anywhere. A link outlives its
// instance, so it is a side resource.
func (f *front) addToPool(r *request) (proto.Message, *refusal) {
	return f.editPool(r, "AddInstance", &computepb.TargetPoolsAddInstanceRequest{}, func(id string) {
		f.model.Put(cloudsim.Resource{Account: r.account, Kind: MemberKind, ID: id, Side: true})
	})
}

func (f *front) removeFromPool(r *request) (proto.Message, *refusal) {
	return f.editPool(r, "RemoveInstance", &computepb.TargetPoolsRemoveInstanceRequest{}, func(id string) {
		f.model.Delete(r.account, MemberKind, id)
	})
}

func (f *front) editPool(
	r *request, kind string, body referenceList, edit func(memberID string),
) (proto.Message, *refusal) {
	pool, refused := r.standing("targetPools")
	if refused != nil {
		return nil, refused
	}
	return f.editMembers(r, pool, kind, body, func(_, memberID string) *refusal {
		edit(memberID)
		return nil
	})
}

func (f *front) insertGroup(r *request) (proto.Message, *refusal) {
	body := &computepb.InstanceGroup{}
	if refused := r.decode(body); refused != nil {
		return nil, refused
	}
	if refused := checkName("resource.name", body.GetName()); refused != nil {
		return nil, refused
	}
	group := r.path("instanceGroups", body.GetName())
	if _, taken := f.model.Get(r.account, GroupKind, group); taken {
		return nil, alreadyExists(group)
	}
	f.model.Put(cloudsim.Resource{Account: r.account, Kind: GroupKind, ID: group, Detail: encode(body)})
	return f.accepted(r.scope, "compute.instanceGroups.insert", group), nil
}

// group returns the relative name of the group that the request addresses.
func (f *front) group(r *request) (string, *refusal) {
	group := r.path("instanceGroups", r.PathValue("name"))
	if _, ok := f.model.Get(r.account, GroupKind, group); !ok {
		return "", notFound(group)
	}
	return group, nil
}

func (f *front) listGroup(r *request) (proto.Message, *refusal) {
	group, refused := f.group(r)
	if refused != nil {
		return nil, refused
	}
	body := &computepb.InstanceGroupsListInstancesRequest{}
	if refused := r.decode(body); refused != nil {
		return nil, refused
	}
	var all []*computepb.InstanceWithNamedPorts
	for _, link := range f.members(r.scope, group) {
		i, _ := f.find(r.scope, path.Base(link), cloudsim.Truth)
		if status := statuses[i.State(f.model.Now())]; body.GetInstanceState() != "RUNNING" || status == "RUNNING" {
			all = append(all, &computepb.InstanceWithNamedPorts{Instance: &link, Status: &status})
		}
	}
	items, next, refused := page(r, all, (*computepb.InstanceWithNamedPorts).GetInstance)
	return &computepb.InstanceGroupsListInstances{Items: items, NextPageToken: next}, refused
}

func (f *front) addToGroup(r *request) (proto.Message, *refusal) {
	return f.editGroup(r, "addInstances", &computepb.InstanceGroupsAddInstancesRequest{},
		func(member cloudsim.Resource, present bool) *refusal {
			if present {
				return refuse(http.StatusBadRequest, "memberAlreadyExists",
					"The resource is already a member of the instance group.")
			}
			f.model.Put(member)
			return nil
		})
}

func (f *front) removeFromGroup(r *request) (proto.Message, *refusal) {
	return f.editGroup(r, "removeInstances", &computepb.InstanceGroupsRemoveInstancesRequest{},
		func(member cloudsim.Resource, present bool) *refusal {
			if !present {
				return refuse(http.StatusBadRequest, "memberNotFound",
					"The resource is not a member of the instance group.")
			}
			f.model.Delete(r.account, MemberKind, member.ID)
			return nil
		})
}

// editGroup takes only instances that exist. Unlike a pool, a group forgets an
// instance that is deleted.
func (f *front) editGroup(
	r *request, kind string, body referenceList, edit func(member cloudsim.Resource, present bool) *refusal,
) (proto.Message, *refusal) {
	group, refused := f.group(r)
	if refused != nil {
		return nil, refused
	}
	return f.editMembers(r, group, kind, body, func(instance, memberID string) *refusal {
		i, ok := f.find(r.scope, path.Base(instance), cloudsim.Truth)
		if !ok || instance != r.path("instances", i.Name) {
			return notFound(instance)
		}
		_, present := f.model.Get(r.account, MemberKind, memberID)
		return edit(cloudsim.Resource{Account: r.account, Kind: MemberKind, ID: memberID, Instance: i.ID}, present)
	})
}

func (f *front) backendService(r *request) (*computepb.BackendService, *refusal) {
	name, refused := r.standing("backendServices")
	if refused != nil {
		return nil, refused
	}
	stored, _ := f.model.Get(r.account, BackendServiceKind, name)
	service := &computepb.BackendService{}
	_ = protojson.Unmarshal(stored.Detail, service) // one that nobody changed has no record
	sum := sha256.Sum256(stored.Detail)
	service.Kind, service.Name, service.SelfLink = new(
		"compute#backendService"), new(path.Base(name)), new(linkPrefix+name)
	service.LoadBalancingScheme, service.Fingerprint = new("INTERNAL"), new(base64.StdEncoding.EncodeToString(sum[:8]))
	return service, nil
}

func (f *front) getBackendService(r *request) (proto.Message, *refusal) { return f.backendService(r) }

// patchBackendService replaces the whole list of backends, as a merge patch does.
func (f *front) patchBackendService(r *request) (proto.Message, *refusal) {
	service, refused := f.backendService(r)
	if refused != nil {
		return nil, refused
	}
	patch := &computepb.BackendService{}
	if refused := r.decode(patch); refused != nil {
		return nil, refused
	}
	if patch.GetFingerprint() != service.GetFingerprint() {
		return nil, refuse(http.StatusPreconditionFailed, "conditionNotMet", "Invalid fingerprint.")
	}
	for _, backend := range patch.GetBackends() {
		group := r.relative(backend.GetGroup())
		if _, ok := f.model.Get(r.account, GroupKind, group); !ok {
			return nil, notFound(group)
		}
		if mode := backend.GetBalancingMode(); mode != "CONNECTION" {
			return nil, invalid("resource.backends[0].balancingMode", mode,
				"Balancing mode must be CONNECTION for an INTERNAL backend service.")
		}
		backend.Group = new(linkPrefix + group)
	}
	service.Backends = patch.GetBackends()
	name := r.relative(service.GetSelfLink())
	f.model.Put(cloudsim.Resource{Account: r.account, Kind: BackendServiceKind, ID: name, Detail: encode(service)})
	return f.accepted(r.scope, "patch", name), nil
}
