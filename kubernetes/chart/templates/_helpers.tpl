{{- define "selector" -}}
app.kubernetes.io/name: {{ .Release.Name }}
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

{{/* docs/internals/performance.md has the measurements. */}}
{{- define "requests" -}}
{{- if .Values.hotspots.enabled -}}
{cpu: 50m, memory: 160Mi}
{{- else if .Values.cgroups.enabled -}}
{cpu: 30m, memory: 64Mi}
{{- else -}}
{cpu: 20m, memory: 48Mi}
{{- end }}
{{- end }}
