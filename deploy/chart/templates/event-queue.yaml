{{- if include "muster.readsEventQueue" . }}
{{- $name := printf "%s-notices" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  # A notice from the event queue becomes a condition of the Node.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
{{ include "muster.binding" (dict "kind" "ClusterRole" "name" $name "top" .) }}
{{- end }}
