{{/* A binding, and its role up to the rules. Takes what "rebalancer.metadata" does. */}}
{{- define "rebalancer.grant" }}
{{- $kind := empty .global | ternary "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "rebalancer.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ (include "rebalancer.metadata" . | fromYaml).metadata.name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "rebalancer.serviceAccountName" .root | quote }}
    namespace: {{ include "rebalancer.namespace" .root | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "rebalancer.metadata" . }}
{{- end }}
