{{- range $service := include "foldline.services" . | fromJsonArray }}
{{- $_ := set .settings "FOLDLINE_METRICS_ADDR" "0.0.0.0:9464" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .labels | nindent 4 }}
spec:
  {{- if eq .autoscaling.mode "none" }}
  replicas: {{ int .replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) .labels .podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .podAnnotations | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        {{- range .spreadOver }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $service.selector | nindent 14 }}
        {{- end }}
      {{- include "foldline.pod" (list $ .) | nindent 6 }}
          ports:
            - { name: metrics, containerPort: 9464 }
            {{- with .http }}
            - { name: http, containerPort: {{ int .port }} }
            {{- end }}
          # Only a stuck loop fails /healthz. A server's outage does not, so it restarts nothing.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if .http }}
          # Keeps answering until the Service has stopped sending requests here.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          {{- end }}
{{- end }}
