# Rolling updates, a fallback and three zones for the MachineSet in aws.yaml. A policy
# applies to the set of the same name. docs/reference/policies.md describes every field.
apiVersion: muster.dev/v1alpha1
kind: MachineSetPolicy
metadata:
  name: worker-aws
  namespace: openshift-machine-api
spec:
  rollout:
    maxSurge: 1
    maxUnavailable: 0
  fallback:
    instanceTypes: [m6a.xlarge, m5.xlarge]
  zones:
    - {name: us-east-1a, subnet: sandbox-private-us-east-1a}
    - {name: us-east-1b, subnet: sandbox-private-us-east-1b}
    - {name: us-east-1c, subnet: sandbox-private-us-east-1c}
  syncNodeMetadata: true
