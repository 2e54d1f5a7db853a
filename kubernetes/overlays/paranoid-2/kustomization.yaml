# Without CAP_SYS_ADMIN, for nodes whose kernel.perf_event_paranoid is 2 or less.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
bases:
  - ../../base
patchesJson6902:
  - target: {group: apps, version: v1, kind: DaemonSet, name: pmu-exporter, namespace: pmu-exporter}
    path: patch.yaml
