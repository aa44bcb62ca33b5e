{{- if include "rebalancer.runsGateway" . }}
{{- $labels := include "rebalancer.gatewayLabels" . | fromYaml }}
{{- $metadata := include "rebalancer.metadata" (dict "root" . "name" (include "rebalancer.gatewayName" .) "labels" $labels) }}
apiVersion: apps/v1
kind: Deployment
{{ $metadata }}
spec:
  replicas: 1
  # Each gateway has its own series, so two would disagree.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- $passed := pick .Values "priorityClassName" "nodeSelector" "tolerations" "imagePullSecrets" }}
      {{- include "rebalancer.given" (set $passed "securityContext" .Values.podSecurityContext) | trim | nindent 6 }}
      containers:
        - name: pushgateway
          image: {{ .Values.pushgateway.image | quote }}
          ports:
            - {name: http, containerPort: 9091}
          livenessProbe:
            httpGet: {port: http, path: /-/healthy}
          readinessProbe:
            httpGet: {port: http, path: /-/ready}
          {{- include "rebalancer.given" (dict "resources" .Values.pushgateway.resources "securityContext" .Values.securityContext) | trim | nindent 10 }}
---
apiVersion: v1
kind: Service
{{ $metadata }}
spec:
  selector: {{- toYaml $labels | nindent 4 }}
  ports:
    - {name: http, port: 9091, targetPort: http}
  {{- include "rebalancer.given" (pick (.Values.service | default dict) "ipFamilyPolicy" "ipFamilies") | trim | nindent 2 }}
{{- end }}
