# Turns hotspots on. The pod can then read every process and file of its node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
bases:
  - ../../base
patchesJson6902:
  - target: {group: apps, version: v1, kind: DaemonSet, name: pmu-exporter, namespace: pmu-exporter}
    path: patch.yaml
patchesStrategicMerge:
  - volumes.yaml
