{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if and (eq .Values.kind "Deployment") $budget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "rebalancer.metadata" (dict "root" . "annotations" $budget.annotations) }}
spec:
  selector:
    matchLabels: {{- include "rebalancer.selectorLabels" . | nindent 6 }}
  {{- if include "rebalancer.isSet" $budget.maxUnavailable }}
  maxUnavailable: {{ $budget.maxUnavailable }}
  {{- else }}
  minAvailable: {{ include "rebalancer.isSet" $budget.minAvailable | empty | ternary 1 $budget.minAvailable }}
  {{- end }}
  {{- with $budget.unhealthyPodEvictionPolicy }}
  unhealthyPodEvictionPolicy: {{ . }}
  {{- end }}
{{- end }}
