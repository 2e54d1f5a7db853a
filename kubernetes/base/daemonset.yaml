# Generated from the chart by scripts/kustomize.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pmu-exporter, namespace: pmu-exporter}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pmu-exporter}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pmu-exporter}
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '10586'}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - {operator: Exists}
      containers:
      - name: pmu-exporter
        image: pmu_exporter:2.0.0
        args: [--granularity=node]
        ports:
        - {name: metrics, containerPort: 10586}
        securityContext:
          runAsUser: 0
          capabilities:
            drop: [ALL]
            add: [PERFMON, SYS_ADMIN]
          readOnlyRootFilesystem: true
          seccompProfile: {type: RuntimeDefault}
        readinessProbe:
          httpGet: {path: /-/ready, port: metrics}
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /-/healthy, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 50m, memory: 64Mi}
