{{- $prefix := include "foldline.prefix" . }}
{{- $labels := include "foldline.labels" . | fromYaml }}
{{- $installation := include "foldline.installation" . }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $prefix }}
  labels: {{- merge (dict) $labels .labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/component
  selector:
    matchLabels: {{- include "foldline.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      # A label that a service exports, such as `projection`, wins over a target's label of the same name.
      honorLabels: true
      relabelings:
        - { action: replace, targetLabel: installation, replacement: {{ quote $installation }} }
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $rules := $.Files.Get "files/rules.yml" | replace "installation=~\".+\"" (printf "installation=%q" $installation) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $prefix }}
  labels: {{- merge (dict) $labels .labels | toYaml | nindent 4 }}
spec:
  groups: {{- required "files/rules.yml must link to deploy/prometheus/rules.yml" $rules.groups | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboards }}
{{- if .enabled }}
{{- range $path, $_ := $.Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $prefix }}-dashboard-{{ base $path | trimSuffix ".json" }}
  labels: {{- merge (dict) $labels $.Values.monitoring.dashboards.labels | toYaml | nindent 4 }}
data:
  foldline-{{ base $path }}: | {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
