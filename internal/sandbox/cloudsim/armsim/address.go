package armsim

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// The types of resource that requests create.
const (
	vmType   = "Microsoft.Compute/virtualMachines"
	diskType = "Microsoft.Compute/disks"
	setType  = "Microsoft.Compute/availabilitySets"
	nicType  = "Microsoft.Network/networkInterfaces"
	ipType   = "Microsoft.Network/publicIPAddresses"
)

// An address is a parsed resource ID or collection path.
type address struct {
	subscription string
	group        string
	// kind is the namespace and every type: "Microsoft.Network/virtualNetworks/subnets".
	kind string
	// name is empty for a collection.
	name string
	// path is the whole ID as it was written.
	path string
}

func parseAddress(path string) address {
	a := address{path: path}
	parts := strings.Split(strings.TrimPrefix(path, "/"), "/")
	take := func(key string) (value string) {
		if len(parts) >= 2 && strings.EqualFold(parts[0], key) {
			value, parts = parts[1], parts[2:]
		}
		return value
	}
	a.subscription, a.group, a.kind = take("subscriptions"), take("resourceGroups"), take("providers")
	for n, part := range parts {
		if n%2 == 0 {
			a.kind, a.name = a.kind+"/"+part, ""
		} else {
			a.name = part
		}
	}
	switch {
	case strings.HasSuffix(a.key(), strings.ToLower("/providers/"+permissionType)):
		// The permissions extend any scope.
		a.kind, a.name = permissionType, ""
	case a.kind == "" && a.group != "":
		a.kind, a.name = groupType, a.group
	}
	return a
}

// sibling is the address of another resource in the same group.
func (a address) sibling(kind, name string) address {
	group := "/subscriptions/" + a.subscription + "/resourceGroups/" + a.group
	return parseAddress(group + "/providers/" + kind + "/" + name)
}

func (a address) key() string { return strings.ToLower(a.path) }

// is reports whether a is the full ID of one resource of that type.
func (a address) is(kind string) bool {
	return a.subscription != "" && a.group != "" && a.name != "" && strings.EqualFold(a.kind, kind)
}

// covers reports whether a list request for the collection a includes the resource.
func (a address) covers(resource address) bool {
	return a.group == "" || strings.EqualFold(a.group, resource.group)
}

// withUpperCaseGroup returns the ID as Compute's lists give it, with the resource group in upper case.
func (a address) withUpperCaseGroup() string {
	a.group = strings.ToUpper(a.group)
	return a.sibling(a.kind, a.name).path
}

// Subscription returns the subscription ID of the named account.
func Subscription(account string) string { return guid("subscription " + account) }

func guid(seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
