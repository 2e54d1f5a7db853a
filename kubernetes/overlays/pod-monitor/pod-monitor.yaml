apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pmu-exporter
  namespace: pmu-exporter
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pmu-exporter}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      # The metrics describe the node, and a pod's address changes with each rollout.
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
