{{- if .Values.rules.enabled }}
{{- $recording := .Files.Get "files/recording.yml" | fromYaml }}
{{- $alerts := .Files.Get "files/alerts.yml" | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.rules.labels }}
spec:
  groups: {{ concat $recording.groups $alerts.groups | toYaml | nindent 4 }}
{{- end }}
