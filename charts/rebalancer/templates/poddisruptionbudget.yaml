{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if and (eq .Values.kind "Deployment") $budget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "rebalancer.metadata" (dict "root" . "annotations" $budget.annotations) }}
spec:
  selector:
    matchLabels: {{- include "rebalancer.selectorLabels" . | nindent 6 }}
  {{- $bound := empty $budget.maxUnavailable | ternary "minAvailable" "maxUnavailable" }}
  {{- range $key, $value := pick $budget $bound "unhealthyPodEvictionPolicy" }}
  {{- with $value }}
  {{ $key }}: {{ . }}
  {{- end }}
  {{- end }}
{{- end }}
