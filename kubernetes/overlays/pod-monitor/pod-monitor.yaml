# Generated from the chart by scripts/kustomize.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: pmu-exporter, namespace: pmu-exporter}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pmu-exporter}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
  - port: metrics
    relabelings:
    - sourceLabels: [__meta_kubernetes_pod_node_name]
      targetLabel: instance
    - {action: labeldrop, regex: namespace|pod|container}
