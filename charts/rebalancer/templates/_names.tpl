{{- define "rebalancer.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "rebalancer.fullname" -}}
{{- $name := include "rebalancer.name" . }}
{{- $generated := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $generated | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* The API keeps eleven characters for the names of its Jobs. */}}
{{- define "rebalancer.cronJobName" -}}
{{ include "rebalancer.fullname" . | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "rebalancer.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "rebalancer.serviceAccountName" -}}
{{- $account := .Values.serviceAccount | default dict }}
{{- $account.name | default (empty $account.create | ternary "default" (include "rebalancer.fullname" .)) }}
{{- end }}

{{/* Values that were written for the descheduler's chart may call its templates through `tpl`. */}}
{{- define "descheduler.name" }}{{ include "rebalancer.name" . }}{{ end }}
{{- define "descheduler.fullname" }}{{ include "rebalancer.fullname" . }}{{ end }}
{{- define "descheduler.namespace" }}{{ include "rebalancer.namespace" . }}{{ end }}
{{- define "descheduler.serviceAccountName" }}{{ include "rebalancer.serviceAccountName" . }}{{ end }}

{{/* The `job` label of this release's series, whether they are scraped or pushed. */}}
{{- define "rebalancer.job" -}}
{{- if eq .Values.kind "CronJob" }}
{{- dig "pushgateway-job" (include "rebalancer.fullname" .) (.Values.cmdOptions | default dict) }}
{{- else }}
{{- (.Values.commonLabels | default dict).jobLabel | default (include "rebalancer.fullname" .) }}
{{- end }}
{{- end }}

{{- define "rebalancer.selectorLabels" -}}
app.kubernetes.io/name: {{ include "rebalancer.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Labels or annotations from a list of maps. The first to have a key wins, and every value becomes a string. */}}
{{- define "rebalancer.strings" -}}
{{- $merged := dict }}
{{- range reverse . }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $merged $key (include "rebalancer.text" $value) }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $merged }}
{{- end }}

{{/* A value as it was written. `toString` would turn 1000000 into 1e+06. */}}
{{- define "rebalancer.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if kindIs "slice" . }}{{ join "," . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* Not empty unless the value is null or "". Unlike `with` and `default`, it takes 0 for a value. */}}
{{- define "rebalancer.isSet" -}}
{{- if not (or (kindIs "invalid" .) (eq (toString .) "")) }}true{{ end }}
{{- end }}

{{/* An object's metadata. Takes `root`, and optionally `name`, `suffix`, `namespace`, `global`, `labels` and `annotations`. */}}
{{- define "rebalancer.metadata" -}}
{{- $root := .root }}
{{- $about := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_" | trunc 63) }}
{{- $selector := include "rebalancer.selectorLabels" $root | fromYaml -}}
metadata:
  name: {{ print (.name | default (include "rebalancer.fullname" $root)) (.suffix | default "") | quote }}
  {{- if not .global }}
  namespace: {{ .namespace | default (include "rebalancer.namespace" $root) | quote }}
  {{- end }}
  labels: {{- include "rebalancer.strings" (list .labels $root.Values.commonLabels $selector $about) | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- include "rebalancer.strings" (list .) | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The entries of a map that are not empty, as YAML. */}}
{{- define "rebalancer.given" -}}
{{- range $key, $value := . }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}
