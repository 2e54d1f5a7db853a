apiVersion: v1
kind: Namespace
metadata:
  name: pmu-exporter
  labels:
    # The baseline level doesn't allow PERFMON.
    pod-security.kubernetes.io/enforce: privileged
