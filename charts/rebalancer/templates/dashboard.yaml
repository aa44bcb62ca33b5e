{{- $dashboard := .Values.grafanaDashboard | default dict }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "rebalancer.metadata" (merge (dict "root" . "suffix" "-dashboard") (pick $dashboard "namespace" "labels" "annotations")) }}
data:
  rebalancer.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
