{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  policyTypes: [Ingress, Egress]
  ingress:
    # These are numbers because OVN-Kubernetes has taken a port's name to mean every port.
    - ports:
        - port: 8081
        - port: 9440
        {{- if include "muster.servesWebhooks" . }}
        - port: 8443
        {{- end }}
  # The API server and the clouds have no addresses that a chart could know.
  egress:
    - {}
{{- end }}
