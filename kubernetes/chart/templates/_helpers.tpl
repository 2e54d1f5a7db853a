{{- define "selector" -}}
app.kubernetes.io/name: {{ .Release.Name | quote }}
{{- end }}

{{/* The kubelet could show a password only from the pod's spec, and a client certificate not at all.
So with a web config, a probe only connects. */}}
{{- define "probe" -}}
{{- if .Values.webConfigSecret -}}
tcpSocket: {port: metrics}
{{- else -}}
httpGet: {path: {{ .path }}, port: metrics}
{{- end }}
{{- end }}

{{/* For up to 512 CPUs. docs/internals/performance.md has the measurements. */}}
{{- define "requests" -}}
{{- if .Values.hotspots.enabled -}}
{cpu: 100m, memory: 160Mi}
{{- else -}}
{cpu: 50m, memory: 64Mi}
{{- end }}
{{- end }}
