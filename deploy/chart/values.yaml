image:
  # Where you pushed the image that hack/image or the Dockerfile builds.
  repository: muster
  # Defaults to the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# On OpenShift: hold the original approver's Lease, let the termination handler use
# the host's network, and leave the cluster's own spot health check in place.
openshift: false

replicas: 2
log:
  format: json
  verbosity: 0
# Further flags of muster run, such as --approve-certificates=none.
extraArgs: []
# Proxies, endpoints and the controller's own cloud identity.
env: []
volumes: []
volumeMounts: []

serviceAccount:
  annotations: {}
# Workload identity: a token at /var/run/secrets/openshift/serviceaccount/token.
# Your cloud must trust this audience.
tokenAudience: openshift

podLabels: {}
podAnnotations: {}
priorityClassName: system-cluster-critical
# Memory grows with the fleet, so there is no limit by default.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
nodeSelector: {}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
# By default Muster prefers Nodes that it is unlikely to drain.
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - weight: 50
        preference:
          matchExpressions:
            - {key: machine.openshift.io/interruptible-instance, operator: DoesNotExist}

# Opens what Muster needs in a namespace that denies by default, as OpenShift's does.
networkPolicy:
  enabled: true

# Defaulting and validation. Only one release in a cluster can have it on.
webhook:
  enabled: true

# Mirrors Machines to Cluster API, and hands them over on request. Its namespace must exist.
clusterAPI:
  enabled: false
  namespace: openshift-cluster-api

# State changes, spot notices and scheduled maintenance from the cloud, without a DaemonSet.
eventQueue:
  # The URL of an SQS queue that EventBridge fills.
  aws: ""

# Watches for spot notices on interruptible Nodes.
terminationHandler:
  enabled: false
  # aws, azure or gcp.
  cloud: ""
  # Pod networks often cannot reach the metadata service. Only the privileged Pod
  # Security level admits this.
  hostNetwork: true
  # Added to the label that marks interruptible Nodes.
  nodeSelector: {}
  resources:
    requests:
      cpu: 10m
      memory: 32Mi

# Both need the Prometheus Operator's CRDs.
monitoring:
  podMonitor: false
  prometheusRule: false
  # What your Prometheus selects them by.
  labels: {}
