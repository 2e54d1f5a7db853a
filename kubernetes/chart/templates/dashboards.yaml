{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/grafana/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ base $path | trimPrefix "pmu-" | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ toJson $.Values.dashboards.labels }}
data:
  {{ base $path }}: {{ $.Files.Get $path | fromJson | toJson | toJson }}
{{- end }}
{{- end }}
