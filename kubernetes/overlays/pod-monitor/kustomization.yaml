# For a Prometheus that the Prometheus Operator runs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
bases:
  - ../../base
resources:
  - pod-monitor.yaml
