{{/* Each takes the chart's top-level context. */}}

{{- define "muster.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
{{- end }}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.account" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{- define "muster.image" -}}
{{- with .Values.image -}}
image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* No user ID is set: the image has one, and OpenShift assigns its own. */}}
{{- define "muster.hardening" -}}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
A role's rules, of which a shadow gets only the verbs that read. It takes a dict: the name of
the template that has the rules, and top.
*/}}
{{- define "muster.rules" -}}
{{- $rules := include .name .top }}
{{- if not .top.Values.shadow -}}
rules:{{ $rules }}
{{- else -}}
rules:
{{- range $rule := fromYamlArray $rules }}
{{- $reads := list }}
{{- range $rule.verbs }}
{{- if has . (list "get" "list" "watch") }}{{ $reads = append $reads . }}{{ end }}
{{- end }}
{{- if $reads }}
{{- set $rule "verbs" $reads | list | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
A binding, named after its role. It takes a dict: the role's kind and name, the
binding's namespace (none for the whole cluster), the account, and top.
*/}}
{{- define "muster.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "muster.account" .top) }}
    namespace: {{ .top.Release.Namespace }}
{{- end }}
