# Replaces a worker whose Node is not ready for five minutes, or that has no Node
# after ten. docs/reference/health-checks.md describes every field.
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: workers
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machine-role: worker
  unhealthyConditions:
    - type: Ready
      status: "False"
      timeout: 5m
    - type: Ready
      status: Unknown
      timeout: 5m
  nodeStartupTimeout: 10m
---
# Replaces a spot instance as soon as muster termination-handler reports its notice.
# OpenShift has this check already.
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: machine-api-termination-handler
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      machine.openshift.io/interruptible-instance: ""
  unhealthyConditions:
    - type: Terminating
      status: "True"
      timeout: 0s
  maxUnhealthy: 100%
  nodeStartupTimeout: "0"
