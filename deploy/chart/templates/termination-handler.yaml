{{- if .Values.terminationHandler.enabled }}
{{- $name := printf "%s-termination-handler" .Release.Name }}
{{- $handler := .Values.terminationHandler }}
{{- $labels := dict "app.kubernetes.io/name" "muster-termination-handler" "app.kubernetes.io/instance" .Release.Name }}
{{- $nodes := dict "machine.openshift.io/interruptible-instance" "" "kubernetes.io/os" "linux" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # A notice becomes a condition of the Node.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- if and (include "muster.openshift" .) $handler.hostNetwork }}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [hostnetwork-v2]
    verbs: [use]
  {{- end }}
---
{{ include "muster.binding" (dict "kind" "ClusterRole" "name" $name "account" $name "top" .) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      {{- toYaml $labels | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        {{- toYaml $labels | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: system-node-critical
      hostNetwork: {{ $handler.hostNetwork }}
      nodeSelector:
        {{- mergeOverwrite $nodes ($handler.nodeSelector | default dict) | toYaml | nindent 8 }}
      tolerations:
        - operator: Exists
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: termination-handler
          {{- include "muster.image" . | nindent 10 }}
          args:
            - termination-handler
            - --cloud={{ required "terminationHandler.cloud must be aws, azure or gcp" $handler.cloud }}
            - --node-name=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            {{- toYaml $handler.resources | nindent 12 }}
          {{- include "muster.hardening" . | nindent 10 }}
{{- end }}
