{{- $account := .Values.serviceAccount | default dict }}
{{- if $account.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "rebalancer.metadata" (dict "root" . "name" (include "rebalancer.serviceAccountName" .) "annotations" $account.annotations) }}
{{- if kindIs "bool" $account.automountServiceAccountToken }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{- end }}
{{- end }}
