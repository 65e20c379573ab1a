# A small application, so that deleting a Machine has something to drain.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: default
spec:
  replicas: 6
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: web
      containers:
        - name: web
          image: example.com/web:1.0 # The sandbox pulls and runs nothing.
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
---
# This budget lets a drain evict one pod at a time. Set maxUnavailable to 0 to block drains.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
  namespace: default
spec:
  maxUnavailable: 1
  # Otherwise two pods on one dead Node would block that Node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: web
