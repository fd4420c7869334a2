{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "foldline.prefix" $ }}
  labels: {{- include "foldline.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "foldline.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  # A rule with no peers would admit everyone, so it is left out.
  ingress:
    {{- range $port, $peers := dict "metrics" .metricsFrom "http" .httpFrom }}
    {{- with $peers }}
    - ports: [{ port: {{ $port }} }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
