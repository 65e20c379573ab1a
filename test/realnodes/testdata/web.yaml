# A web server for the Nodes of the set POOL. It notes on its host that it was asked to stop.
apiVersion: apps/v1
kind: Deployment
metadata: {name: POOL, namespace: default}
spec:
  replicas: REPLICAS
  selector:
    matchLabels: {app: POOL}
  template:
    metadata:
      labels: {app: POOL}
    spec:
      nodeSelector: {pool: POOL}
      containers:
        - name: web
          image: images.test/busybox:1
          command: [busybox, sh, -c]
          args:
            - |
              trap 'busybox sleep 2; echo >"/host/$HOSTNAME.stopped"; exit' TERM
              echo "$HOSTNAME" >/index.html
              busybox httpd -f -h / &
              echo "$HOSTNAME is serving"
              wait
          readinessProbe:
            httpGet: {port: 80}
            periodSeconds: 1
            timeoutSeconds: 5
          volumeMounts:
            - {name: host, mountPath: /host}
      volumes:
        - {name: host, hostPath: {path: /tmp}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: POOL-budget, namespace: default}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: POOL}
