{{- with include "foldline.resolve" (list . "migrate" .Values.migration) | fromJson }}
{{- if .enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # A failed one stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- merge (dict) .labels .podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .podAnnotations | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "foldline.pod" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
