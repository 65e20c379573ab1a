# Generated from deploy/chart by hack/manifests. Do not edit.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-cluster-api
  namespace: openshift-cluster-api
rules:
  # The twins.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinesets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachines, awsmachinetemplates]
    verbs: [get, list, watch, create, patch, delete]
  # A paused twin's status is a copy.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/status, machinesets/status]
    verbs: [patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachines/status]
    verbs: [patch]
  # The cluster that they belong to.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsclusters]
    verbs: [get, list, watch]
  # OpenShift asks this of whoever sets blockOwnerDeletion.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters/finalizers, machines/finalizers, machinesets/finalizers]
    verbs: [update]
  # Copies of user data, in Cluster API's format.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch]
  # Whether OpenShift's own controllers already mirror.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [machine-api-migration-leader]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-mirror
  namespace: openshift-machine-api
rules:
  # A mirror goes with the MachineSet that it copies.
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-cluster-api
  namespace: openshift-cluster-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: muster-cluster-api
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: openshift-machine-api
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-mirror
  namespace: openshift-machine-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: muster-mirror
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: openshift-machine-api
