{{- with include "foldline.resolve" (list . "test" .Values.test) | fromJson }}
{{- if .enabled }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .fullName }}
  labels: {{- merge (dict) .labels .podLabels | toYaml | nindent 4 }}
  annotations: {{- merge $hook .podAnnotations | toYaml | nindent 4 }}
spec:
  restartPolicy: Never
  {{- include "foldline.pod" (list $ .) | nindent 2 }}
{{- end }}
{{- end }}
