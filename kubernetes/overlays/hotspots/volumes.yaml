# Generated from the chart by scripts/kustomize.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pmu-exporter, namespace: pmu-exporter}
spec:
  template:
    spec:
      containers:
      - name: pmu-exporter
        volumeMounts:
        - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
        - {name: names, mountPath: /var/log/containers, readOnly: true}
        - {name: store, mountPath: /var/lib/pmu_exporter}
      volumes:
      - name: cgroups
        hostPath: {path: /sys/fs/cgroup, type: Directory}
      - name: names
        hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
      - name: store
        hostPath: {path: /var/lib/pmu_exporter, type: DirectoryOrCreate}
