{{/* Takes the root. */}}
{{- define "foldline.prefix" -}}
{{- contains "foldline" .Release.Name | ternary .Release.Name (printf "%s-foldline" .Release.Name) -}}
{{- end }}

{{/* The value of the `installation` label on this release's metrics. Takes the root. */}}
{{- define "foldline.installation" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{/* Takes the root. */}}
{{- define "foldline.selector" -}}
app.kubernetes.io/name: foldline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root. */}}
{{- define "foldline.labels" -}}
{{ include "foldline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/*
A service with all its blanks filled in, as JSON. Takes the root, a name and that service's values.
`set` is used where a merge would not do, since a merge passes over false and 0.
*/}}
{{- define "foldline.resolve" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $own := index . 2 }}
{{- $base := dict "command" (list $name) "image" $root.Values.image }}
{{- $service := mergeOverwrite (deepCopy $base) (deepCopy $root.Values.defaults) (deepCopy $own) }}
{{- $settings := dict }}
{{- range $group := concat (list "common" "postgres") $service.uses }}
  {{- if not (hasKey $root.Values.settings $group) }}
    {{- fail (printf "%s uses %q, which is no group under settings" $name $group) }}
  {{- end }}
  {{- range $key, $value := get $root.Values.settings $group }}{{ $_ := set $settings $key $value }}{{ end }}
{{- end }}
{{- range $key, $value := $service.settings }}{{ $_ := set $settings $key $value }}{{ end }}
{{- with $service.lane }}{{ $_ := set $settings "FOLDLINE_LANE" . }}{{ end }}
{{- with $service.http }}{{ $_ := set $settings .setting (printf "0.0.0.0:%d" (int .port)) }}{{ end }}
{{- range $key := concat (list "DATABASE_URL") ($service.requires | default list) }}
  {{- if and $service.enabled (not (get $settings $key)) (not (get $settings (printf "%s_FILE" $key))) }}
    {{- fail (printf "%s needs %s: give it under settings" $name $key) }}
  {{- end }}
{{- end }}
{{- $fullName := printf "%s-%s" (include "foldline.prefix" $root) $name }}
{{- if gt (len $fullName) 63 }}
  {{- fail (printf "%s is longer than the 63 characters that Kubernetes allows: shorten the release's name" $fullName) }}
{{- end }}
{{- $component := dict "app.kubernetes.io/component" $name }}
{{- $_ := set $service "name" $name }}
{{- $_ := set $service "fullName" $fullName }}
{{- $_ := set $service "settings" $settings }}
{{- $_ := set $service "selector" (merge (include "foldline.selector" $root | fromYaml) $component) }}
{{- $_ := set $service "labels" (merge (include "foldline.labels" $root | fromYaml) $component) }}
{{- toJson $service }}
{{- end }}

{{/* The enabled services, resolved, as a JSON array. Takes the root. */}}
{{- define "foldline.services" -}}
{{- $services := list }}
{{- range $name, $own := .Values.services }}
  {{- $service := include "foldline.resolve" (list $ $name $own) | fromJson }}
  {{- if $service.enabled }}{{ $services = append $services $service }}{{ end }}
{{- end }}
{{- toJson $services }}
{{- end }}

{{/* Takes the root, a service and a number of replicas. A consumer beyond the partition count would get no work. */}}
{{- define "foldline.capped" -}}
{{- $root := index . 0 }}{{ $service := index . 1 }}{{ $replicas := int (index . 2) }}
{{- $partitions := $service.settings.KAFKA_PARTITIONS | default $root.Values.settings.kafka.KAFKA_PARTITIONS }}
{{- if $service.projections }}{{ min $replicas (int $partitions) }}{{ else }}{{ $replicas }}{{ end }}
{{- end }}
