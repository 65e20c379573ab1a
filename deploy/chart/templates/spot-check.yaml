{{- /* OpenShift has this check already. */}}
{{- $notices := or .Values.terminationHandler.enabled (include "muster.readsEventQueue" .) }}
{{- if and $notices (not (include "muster.openshift" .)) }}
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: machine-api-termination-handler
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      machine.openshift.io/interruptible-instance: ""
  unhealthyConditions:
    - {type: Terminating, status: "True", timeout: 0s}
  # The cloud can reclaim every one of them at once.
  maxUnhealthy: 100%
  # A slow boot is for other checks to judge.
  nodeStartupTimeout: "0"
{{- end }}
