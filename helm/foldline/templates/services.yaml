{{- range include "foldline.services" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .labels | nindent 4 }}
spec:
  {{- if not .http }}
  clusterIP: None
  {{- end }}
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
    {{- with .http }}
    - { name: http, port: {{ int .port }}, targetPort: http }
    {{- end }}
{{- end }}
