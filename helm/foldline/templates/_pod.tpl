{{/*
The pod that services, the migration and the test share. Takes the root and a resolved service.
It ends inside the container, so that a caller can add ports and probes.
*/}}
{{- define "foldline.pod" -}}
{{- $root := index . 0 }}{{ $service := index . 1 }}
{{- $env := list }}{{ $files := list }}{{ $folder := "/etc/foldline" }}
{{- range $name, $value := $service.settings }}
  {{- if kindIs "invalid" $value }}
  {{- else if not (kindIs "map" $value) }}
    {{- /* toJson, because toString would spell a million as 1e+06. */}}
    {{- $env = append $env (dict "name" $name "value" (kindIs "string" $value | ternary $value (toJson $value))) }}
  {{- else if regexMatch "_FILE$|^PGSSL(ROOTCERT|CERT|KEY)$" $name }}
    {{- $env = append $env (dict "name" $name "value" (printf "%s/%s" $folder $name)) }}
    {{- $items := list (dict "key" $value.key "path" $name) }}
    {{- $files = append $files (dict "secret" (dict "name" $value.secret "items" $items)) }}
  {{- else }}
    {{- $reference := dict "name" $value.secret "key" $value.key }}
    {{- $env = append $env (dict "name" $name "valueFrom" (dict "secretKeyRef" $reference)) }}
  {{- end }}
{{- end -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- range $key := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $service $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with $service.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
  {{- range $key, $id := $service.podSecurityContext }}
  {{- if $id }}
  {{ $key }}: {{ int64 $id }}
  {{- end }}
  {{- end }}
volumes:
  - name: tmp
    emptyDir: {}
  {{- with $files }}
  - name: secrets
    projected:
      defaultMode: 288 # 0440
      sources: {{- toYaml . | nindent 8 }}
  {{- end }}
containers:
  - name: {{ $service.name }}
    {{- $repository := required "image.repository is needed: build deploy/Dockerfile and push it" $service.image.repository }}
    image: {{ printf "%s:%s" $repository ($service.image.tag | default $root.Chart.AppVersion) | quote }}
    imagePullPolicy: {{ $service.image.pullPolicy }}
    command: {{ toJson $service.command }}
    env: {{- toYaml $env | nindent 6 }}
    resources: {{- toYaml $service.resources | nindent 6 }}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: { drop: [ALL] }
    volumeMounts:
      - { name: tmp, mountPath: /tmp }
      {{- if $files }}
      - { name: secrets, mountPath: {{ $folder }}, readOnly: true }
      {{- end }}
{{- end }}
