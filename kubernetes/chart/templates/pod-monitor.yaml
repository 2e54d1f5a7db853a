{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.podMonitor.labels }}
  labels: {{ toJson . }}
  {{- end }}
spec:
  selector:
    matchLabels: { {{- include "selector" . -}} }
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        # The metrics describe the node, and a pod's address and name change with each rollout.
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        # These would also displace a workload's own labels.
        - action: labeldrop
          regex: namespace|pod|container
        {{- with .Values.podMonitor.endpoint.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with omit .Values.podMonitor.endpoint "relabelings" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
