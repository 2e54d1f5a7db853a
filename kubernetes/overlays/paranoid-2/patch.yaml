# Generated from the chart by scripts/kustomize.
- {op: remove, path: /spec/template/spec/containers/0/securityContext/capabilities/add/1}
- {op: add, path: /spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation, value: false}
