{{- $service := .Values.service | default dict }}
{{- $isWanted := kindIs "bool" $service.enabled | ternary $service.enabled (.Values.serviceMonitor).enabled }}
{{- $port := include "rebalancer.port" . | atoi }}
{{- if and (eq .Values.kind "Deployment") $isWanted $port }}
apiVersion: v1
kind: Service
{{ include "rebalancer.metadata" (dict "root" . "labels" (include "rebalancer.selectorLabels" . | fromYaml)) }}
spec:
  clusterIP: None
  selector: {{- include "rebalancer.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http-metrics, port: {{ $port }}, targetPort: {{ $port }}, protocol: TCP}
  {{- include "rebalancer.given" (pick $service "ipFamilyPolicy" "ipFamilies") | trim | nindent 2 }}
{{- end }}
