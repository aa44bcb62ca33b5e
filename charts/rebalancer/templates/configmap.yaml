{{- with include "rebalancer.policy" . }}
apiVersion: v1
kind: ConfigMap
{{ include "rebalancer.metadata" (dict "root" $) }}
data:
  policy.yaml: |
    {{- . | nindent 4 }}
  {{- with $.Values.schedulerConfig }}
  scheduler.yaml: |
    {{- merge (deepCopy .) (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") | toYaml | nindent 4 }}
  {{- end }}
{{- else }}
{{- if .Values.schedulerConfig }}
{{- fail "with `deschedulerPolicy: null`, put the scheduler's configuration in your ConfigMap and name it in cmdOptions.scheduler-config" }}
{{- end }}
{{- end }}
