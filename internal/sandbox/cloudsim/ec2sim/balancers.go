package ec2sim

import (
	"net/netip"
	"path"
	"strings"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// MemberKind is the model's kind for one target's registration with a load balancer. A registration is a
// side resource with the ID "region/classic|instance|ip/balancer/target". An instance's registration is
// removed when the instance is terminated, but an IP address's registration stays.
const MemberKind = "balancer-member"

// The kinds of pool: a classic balancer, and a target group of each target type.
const (
	classic    = "classic"
	byInstance = "instance"
	byIP       = "ip"
)

// targetPort is the port of every target group.
const targetPort = 6443

// A pool is a classic balancer or a target group.
type pool struct{ kind, balancer string }

func (p pool) member(target string) string { return p.kind + "/" + p.balancer + "/" + target }

func (r region) targetsOf(p pool) []string {
	var targets []string
	for _, res := range r.resources(MemberKind, p.member("")) {
		targets = append(targets, path.Base(res.ID))
	}
	return targets
}

func (r region) join(p pool, target string) {
	res := cloudsim.Resource{Side: true}
	if p.kind != byIP {
		res.Instance = target
	}
	r.put(MemberKind, p.member(target), res)
}

func (r region) leave(p pool, target string) {
	r.model.Delete(r.account, MemberKind, r.name+"/"+p.member(target))
}

func checkBalancers(names ...string) *apiError {
	for _, name := range names {
		switch {
		case name == "" || len(name) > 32:
			return refuse("ValidationError", "The load balancer name '%s' must have 1 to 32 characters", name)
		case namedMissing(name):
			return refuse("LoadBalancerNotFound", "Load balancers '[%s]' not found", name)
		}
	}
	return nil
}

type classicInstance struct {
	InstanceID string `xml:"InstanceId"`
}

type classicXML struct {
	LoadBalancerName string
	Instances        members[classicInstance]
}

type classicInput struct{ LoadBalancerNames members[string] }

type classicReply struct{ LoadBalancerDescriptions members[classicXML] }

func (r region) classicMembers(name string) (out members[classicInstance]) {
	for _, id := range r.targetsOf(pool{classic, name}) {
		out.Member = append(out.Member, classicInstance{id})
	}
	return out
}

func (r region) describeClassicBalancers(in classicInput) (classicReply, *apiError) {
	var found []classicXML
	for _, name := range in.LoadBalancerNames.Member {
		found = append(found, classicXML{name, r.classicMembers(name)})
	}
	return classicReply{members[classicXML]{found}}, checkBalancers(in.LoadBalancerNames.Member...)
}

type classicMembersReply struct{ Instances members[classicInstance] }

func (r region) registerInstances(in classicXML) (classicMembersReply, *apiError) {
	return r.changeClassic(in, r.join)
}

func (r region) deregisterInstances(in classicXML) (classicMembersReply, *apiError) {
	return r.changeClassic(in, r.leave)
}

func (r region) changeClassic(in classicXML, change func(pool, string)) (out classicMembersReply, _ *apiError) {
	if err := checkBalancers(in.LoadBalancerName); err != nil {
		return out, err
	}
	for _, i := range in.Instances.Member {
		if s, err := r.instance(i.InstanceID); err != nil || s.change.State == cloudsim.Terminated {
			return out, refuse("InvalidInstance", "The requested instance %s is not valid", i.InstanceID)
		}
	}
	for _, i := range in.Instances.Member {
		change(pool{classic, in.LoadBalancerName}, i.InstanceID)
	}
	return classicMembersReply{r.classicMembers(in.LoadBalancerName)}, nil
}

func (r region) arn(resource string) string {
	return "arn:aws:elasticloadbalancing:" + r.name + ":" + r.account.Name + ":" + resource
}

type networkInput struct{ Names members[string] }

type networkXML struct {
	ARN  string `xml:"LoadBalancerArn"`
	Name string `xml:"LoadBalancerName"`
	Type string
}

type networkReply struct {
	Balancers []networkXML `xml:"LoadBalancers>member"`
}

func (r region) describeNetworkBalancers(in networkInput) (out networkReply, _ *apiError) {
	for _, name := range in.Names.Member {
		out.Balancers = append(out.Balancers, networkXML{r.arn("loadbalancer/net/" + name), name, "network"})
	}
	return out, checkBalancers(in.Names.Member...)
}

type targetGroupsInput struct{ LoadBalancerARN string }

type targetGroupXML struct {
	ARN           string `xml:"TargetGroupArn"`
	TargetType    string
	IPAddressType string `xml:"IpAddressType"`
	Port          int
}

type targetGroupsReply struct {
	Groups []targetGroupXML `xml:"TargetGroups>member"`
}

func (r region) describeTargetGroups(in targetGroupsInput) (out targetGroupsReply, _ *apiError) {
	name, ok := strings.CutPrefix(in.LoadBalancerARN, r.arn("loadbalancer/net/"))
	if !ok {
		return out, refuse("LoadBalancerNotFound", "Load balancer '%s' not found", in.LoadBalancerARN)
	}
	for _, kind := range []string{byInstance, byIP} {
		out.Groups = append(out.Groups,
			targetGroupXML{r.arn("targetgroup/" + name + "/" + kind), kind, "ipv4", targetPort})
	}
	return out, checkBalancers(name)
}

func (r region) targetGroup(arn string) (pool, *apiError) {
	rest, ok := strings.CutPrefix(arn, r.arn("targetgroup/"))
	name, kind, _ := strings.Cut(rest, "/")
	knownKind := kind == byInstance || kind == byIP
	if !ok || namedMissing(name) || !knownKind {
		return pool{}, refuse("TargetGroupNotFound", "Target groups '%s' not found", arn)
	}
	return pool{kind, name}, nil
}

type target struct {
	ID   string `xml:"Id"`
	Port int    `enum:"6443"`
}

type healthInput struct{ TargetGroupARN string }

type healthXML struct {
	Target target
	State  string `xml:"TargetHealth>State"`
}

type healthReply struct {
	Targets []healthXML `xml:"TargetHealthDescriptions>member"`
}

func (r region) describeTargetHealth(in healthInput) (out healthReply, _ *apiError) {
	group, err := r.targetGroup(in.TargetGroupARN)
	for _, id := range r.targetsOf(group) {
		out.Targets = append(out.Targets, healthXML{target{id, targetPort}, "healthy"})
	}
	return out, err
}

type targetsInput struct {
	TargetGroupARN string
	Targets        members[target]
}

func (r region) registerTargets(in targetsInput) (struct{}, *apiError) {
	group, err := r.targetGroup(in.TargetGroupARN)
	if err != nil {
		return struct{}{}, err
	}
	for _, t := range in.Targets.Member {
		if err := r.checkTarget(group, t.ID); err != nil {
			return struct{}{}, err
		}
	}
	for _, t := range in.Targets.Member {
		r.join(group, t.ID)
	}
	return struct{}{}, nil
}

func (r region) checkTarget(group pool, id string) *apiError {
	if group.kind == byIP {
		if ip, err := netip.ParseAddr(id); err != nil || !ip.Is4() {
			return refuse("ValidationError", "The IP address '%s' is not a valid IPv4 address", id)
		}
		return nil
	}
	if s, err := r.instance(id); err != nil || s.State(r.model.Now()) != cloudsim.Running {
		return refuse("InvalidTarget",
			"The following targets are not in a running state and cannot be registered: '%s'", id)
	}
	return nil
}

func (r region) deregisterTargets(in targetsInput) (struct{}, *apiError) {
	group, err := r.targetGroup(in.TargetGroupARN)
	if err == nil {
		for _, t := range in.Targets.Member {
			r.leave(group, t.ID)
		}
	}
	return struct{}{}, err
}
