{{/* The policy file. Nothing if the user supplies the ConfigMap. */}}
{{- define "rebalancer.policy" -}}
{{- if kindIs "map" .Values.deschedulerPolicy }}
{{- $given := .Values.deschedulerPolicy }}
{{- $policy := omit $given "profiles" "strategies" "apiVersion" "kind" }}
{{- $version := "descheduler/v1alpha2" }}
{{- if and $given.profiles $given.strategies }}
{{- fail "deschedulerPolicy has both `profiles` and `strategies`; keep one, and set the other to null" }}
{{- else if $given.profiles }}
{{- $_ := set $policy "profiles" $given.profiles }}
{{- else if not (kindIs "invalid" $given.strategies) }}
{{- $_ := set $policy "strategies" (include "rebalancer.strategies" . | fromYaml) }}
{{- $version = "descheduler/v1alpha1" }}
{{- else if hasKey $given "profiles" }}
{{- $_ := set $policy "profiles" list }}
{{- else }}
{{- $_ := set $policy "profiles" (.Files.Get "files/default-profiles.yaml" | fromYaml).profiles }}
{{- /* Older charts had these two at the top level, where v1alpha2 refuses them. The default profiles do what they ask. */}}
{{- range $key, $value := pick $policy "evictLocalStoragePods" "ignorePvcPods" }}
{{- if eq (toJson $value) "true" }}{{ $_ := unset $policy $key }}{{ end }}
{{- end }}
{{- end -}}
apiVersion: {{ $version }}
kind: DeschedulerPolicy
{{ tpl (toYaml $policy) . }}
{{- end }}
{{- end }}

{{/* The user's `strategies`. An enabled one that lacks a required parameter gets the defaults of older charts. */}}
{{- define "rebalancer.strategies" -}}
{{- $strategies := deepCopy .Values.deschedulerPolicy.strategies }}
{{- range $name, $defaults := .Files.Get "files/legacy-params.yaml" | fromYaml }}
{{- $strategy := get $strategies $name }}
{{- if and (kindIs "map" $strategy) $strategy.enabled }}
{{- $lacks := false }}
{{- range $defaults.required }}
{{- if not (contains (printf "%q:" .) (toJson $strategy.params)) }}{{ $lacks = true }}{{ end }}
{{- end }}
{{- /* Each threshold requires its target. */}}
{{- with ($strategy.params).nodeResourceUtilizationThresholds }}
{{- if not (deepEqual (.thresholds | default dict | keys | sortAlpha) (.targetThresholds | default dict | keys | sortAlpha)) }}{{ $lacks = true }}{{ end }}
{{- end }}
{{- if $lacks }}
{{- $_ := set $strategy "params" (mergeOverwrite $defaults.params ($strategy.params | default dict)) }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $strategies }}
{{- end }}

{{/* Not empty if this part of a policy, or any inside it, asks for usage from the metrics API. */}}
{{- define "rebalancer.usesMetricsApi" -}}
{{- if kindIs "map" . }}
{{- if or (eq (toString .source) "KubernetesMetrics") .metricsServer (.metricsCollector).enabled }}true{{ end }}
{{- end }}
{{- if or (kindIs "map" .) (kindIs "slice" .) }}
{{- range . }}{{ include "rebalancer.usesMetricsApi" . }}{{ end }}
{{- end }}
{{- end }}
