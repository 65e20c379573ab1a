apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
  labels:
    {{- include "muster.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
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
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: muster
          {{- include "muster.image" . | nindent 10 }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --leader-elect
            - --log-format={{ .Values.log.format }}
            - --v={{ .Values.log.verbosity }}
            - --metrics-bind-address=:8081
            - --health-addr=:9440
            {{- if .Values.webhook.enabled }}
            - --webhook-port=8443
            {{- end }}
            {{- if .Values.clusterAPI.enabled }}
            - --cluster-api
            - --cluster-api-namespace={{ .Values.clusterAPI.namespace }}
            {{- end }}
            {{- range $cloud, $queue := .Values.eventQueue }}
            {{- if $queue }}
            - {{ printf "--%s-event-queue=%s" $cloud $queue | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8081}
            - {name: health, containerPort: 9440}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 8443}
            {{- end }}
          # Neither probe depends on leading, or on a cloud.
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "muster.hardening" . | nindent 10 }}
          volumeMounts:
            - {name: cloud-token, mountPath: /var/run/secrets/openshift/serviceaccount, readOnly: true}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cloud-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  audience: {{ quote .Values.tokenAudience }}
                  expirationSeconds: 3600
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "muster.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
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
