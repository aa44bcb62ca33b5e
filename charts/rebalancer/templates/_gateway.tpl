{{/* Not empty if the release runs a Pushgateway of its own. */}}
{{- define "rebalancer.runsGateway" -}}
{{- if and (eq .Values.kind "CronJob") (.Values.pushgateway).create }}
{{- if .Values.pushgateway.url }}{{ fail "set pushgateway.url or pushgateway.create, not both" }}{{ end -}}
true
{{- end }}
{{- end }}

{{- define "rebalancer.gatewayName" -}}
{{ include "rebalancer.fullname" . | trunc 51 | trimSuffix "-" }}-pushgateway
{{- end }}

{{- define "rebalancer.gatewayLabels" -}}
app.kubernetes.io/name: {{ include "rebalancer.name" . | trunc 51 | trimSuffix "-" }}-pushgateway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
