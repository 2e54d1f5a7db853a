apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pmu-exporter
  namespace: pmu-exporter
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pmu-exporter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pmu-exporter}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "10586"}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: pmu-exporter
          image: pmu_exporter
          args: [--granularity=node]
          ports: [{name: metrics, containerPort: 10586}]
          securityContext:
            # Runtimes give added capabilities to no other user.
            runAsUser: 0
            capabilities: {drop: [ALL], add: [PERFMON]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: a throttled exporter gives the counters their turns late.
          resources:
            requests: {cpu: 10m, memory: 32Mi}
