{{- $monitor := .Values.serviceMonitor | default dict }}
{{- $namespace := include "rebalancer.namespace" . }}
{{- $labels := dict }}
{{- /* A pushed series brings its own `job`, which only honorLabels keeps. */}}
{{- $endpoint := dict "port" "http" "honorLabels" true }}
{{- if eq .Values.kind "Deployment" }}
{{- $labels = include "rebalancer.selectorLabels" . | fromYaml }}
{{- $tls := include "rebalancer.given" (pick $monitor "insecureSkipVerify" "serverName") | fromYaml }}
{{- $endpoint = dict "port" "http-metrics" "scheme" "https" "tlsConfig" $tls "honorLabels" (ne (toString $monitor.honorLabels) "false") }}
{{- else if include "rebalancer.runsGateway" . }}
{{- $labels = include "rebalancer.gatewayLabels" . | fromYaml }}
{{- else }}
{{- with (.Values.pushgateway).service }}
{{- $labels = .labels }}
{{- $namespace = .namespace | default $namespace }}
{{- $_ := set $endpoint "port" (.port | default "http") }}
{{- end }}
{{- end }}

{{- if and $monitor.enabled $labels }}
apiVersion: {{ $monitor.apiVersion | default "monitoring.coreos.com/v1" }}
kind: ServiceMonitor
{{ include "rebalancer.metadata" (dict "root" . "suffix" "-servicemonitor" "namespace" ($monitor.namespace | default .Release.Namespace) "labels" $monitor.additionalLabels) }}
spec:
  jobLabel: jobLabel
  namespaceSelector:
    matchNames: [{{ quote $namespace }}]
  selector:
    matchLabels: {{- include "rebalancer.strings" (list $labels) | nindent 6 }}
  endpoints:
    - {{ toYaml $endpoint | indent 6 | trim }}
      {{- with include "rebalancer.given" (pick $monitor "interval" "metricRelabelings" "relabelings") }}
      {{- tpl . $ | trim | nindent 6 }}
      {{- end }}
{{- end }}
