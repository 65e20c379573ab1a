{{- /* This file renders nothing. It refuses values that cannot work together. */}}
{{- if .Values.shadow }}
{{- range $value, $on := dict
  "webhook.enabled" .Values.webhook.enabled
  "clusterAPI.enabled" .Values.clusterAPI.enabled
  "eventQueue" (include "muster.readsEventQueue" .)
  "terminationHandler.enabled" .Values.terminationHandler.enabled }}
{{- if $on }}
{{- fail (printf "a shadow changes nothing, so shadow=true cannot go with %s: set that once shadow is false" $value) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and .Values.requireControlPlane (include "muster.hasRequiredAffinity" .) }}
{{- fail "requireControlPlane=true would replace the required node affinity in affinity: set only one of them" }}
{{- end }}

{{- with .Values.serviceAccount.name }}
{{- if $.Values.serviceAccount.annotations }}
{{- fail (printf "serviceAccount.annotations cannot go with serviceAccount.name: annotate %s yourself" .) }}
{{- end }}
{{- $account := lookup "v1" "ServiceAccount" $.Release.Namespace . }}
{{- /* Without a cluster every lookup is empty, and so is that of the account that every namespace has. */}}
{{- if and (not $account) (lookup "v1" "ServiceAccount" $.Release.Namespace "default") }}
{{- fail (printf "serviceAccount.name: namespace %s has no ServiceAccount %s" $.Release.Namespace .) }}
{{- end }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $account) $.Release.Name }}
{{- fail (printf "serviceAccount.name: %s is this release's own account, which Helm would delete: leave the value empty" .) }}
{{- end }}
{{- end }}
