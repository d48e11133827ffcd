{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "sandyard.metadata" (list $ .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sandyard.labels" $ | nindent 6 }}
  endpoints:
    - port: admin
      interval: {{ .interval }}
{{- end }}
{{- end }}

{{- with $alerts := .Values.monitoring.alerts }}
{{- if .enabled }}
{{- $rules := dict }}
{{- range (first ($.Files.Get "monitoring/alerts.yaml" | fromYaml).groups).rules }}
{{- if $alerts.runbookUrl }}
{{- $_ := set .annotations "runbook_url" (print $alerts.runbookUrl "#" (lower .alert)) }}
{{- end }}
{{- $_ := set $rules .alert . }}
{{- end }}
{{- range uniq .disabled }}
{{- if not (hasKey $rules .) }}
{{- fail (print "monitoring.alerts.disabled: there is no alert " .) }}
{{- end }}
{{- $_ := unset $rules . }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sandyard.metadata" (list $ .labels) | nindent 2 }}
spec:
  groups:
    - name: sandyard
      rules:
        {{- range $rules }}
        {{- list . | toYaml | nindent 8 }}
        {{- else }} []
        {{- end }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandyard-dashboard
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- merge (include "sandyard.labels" $ | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
data:
  sandyard.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
