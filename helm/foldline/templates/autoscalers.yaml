{{- range include "foldline.services" . | fromJsonArray }}
{{- $most := include "foldline.capped" (list $ . .autoscaling.maxReplicas) | int }}
{{- $least := min (int .autoscaling.minReplicas) $most }}
{{- if eq .autoscaling.mode "cpu" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .labels | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ .fullName }} }
  minReplicas: {{ $least }}
  maxReplicas: {{ $most }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ int .autoscaling.cpuPercent }} }
{{- else if eq .autoscaling.mode "lag" }}
{{- if not .projections }}{{ fail (printf "%s cannot scale on lag: it lists no projections" .name) }}{{ end }}
{{- $installation := printf "installation=%q" (include "foldline.installation" $) }}
{{- $ours := printf "%s, projection=~%q" $installation (join "|" .projections) }}
{{- /* `max` merges the console's replicas. */}}
{{- $lag := printf "max by (projection) (foldline_projection_lag_events{%s})" $ours }}
{{- with .lane }}
{{- $lag = printf "max by (projection, partition) (foldline_partition_lag_events{%s, lane=%q})" $ours . }}
{{- end }}
{{- /* More replicas do not help a projection that waits for an operator. */}}
{{- $waiting := printf "foldline_projection_state{%s, state=~\"paused|halted\"} == 1" $installation }}
{{- /* Zero while the console reads the store, and no answer otherwise, on which KEDA keeps the replicas. */}}
{{- $zero := printf "0 * max(foldline_store_up{%s} == 1)" $installation }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .labels | nindent 4 }}
spec:
  scaleTargetRef: { name: {{ .fullName }} }
  minReplicaCount: {{ $least }}
  maxReplicaCount: {{ $most }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "scaling on lag needs monitoring.prometheusUrl" $.Values.monitoring.prometheusUrl | quote }}
        query: {{ printf "sum(%s unless on (projection) %s) or %s" $lag $waiting $zero | quote }}
        threshold: {{ int .autoscaling.lagEventsPerReplica | quote }}
        ignoreNullValues: "false"
      {{- with $.Values.monitoring.prometheusAuthentication }}
        authModes: {{ quote .modes }}
      authenticationRef: { name: {{ quote .name }} }
      {{- end }}
{{- end }}
{{- end }}
