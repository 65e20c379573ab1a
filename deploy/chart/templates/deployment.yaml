apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
  labels:
    {{- include "muster.selector" . | nindent 4 }}
spec:
  replicas: {{ if .Values.shadow }}{{ min 1 .Values.replicas }}{{ else }}{{ .Values.replicas }}{{ end }}
  selector:
    matchLabels:
      {{- include "muster.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "muster.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      containers:
        - name: muster
          args:
            - run
            {{- include "muster.flags" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8081}
            - {name: health, containerPort: 9440}
            {{- if include "muster.servesWebhooks" . }}
            - {name: webhook, containerPort: 8443}
            {{- end }}
          # Neither probe depends on leading or on a cloud, nor on the API server once Muster has started.
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          {{- include "muster.container" . | nindent 10 }}
      {{- include "muster.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "muster.selector" . | nindent 14 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
spec:
  # With a minimum instead, a lone replica would block the drain of its own Node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "muster.selector" . | nindent 6 }}
