{{- /* The pod's own name label keeps it out of muster.selector. The NetworkPolicy selects the instance. */}}
{{- $labels := dict "app.kubernetes.io/name" "muster-preflight" "app.kubernetes.io/instance" .Release.Name }}
{{- /* The pod stays until the next test, because helm test --logs reads it after it has ended. */}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-preflight
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge $labels .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge $hook .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  restartPolicy: Never
  containers:
    - name: muster
      args:
        - preflight
        {{- include "muster.flags" . | nindent 8 }}
      {{- include "muster.container" . | nindent 6 }}
  {{- include "muster.pod" . | nindent 2 }}
