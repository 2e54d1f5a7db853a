- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SYS_ADMIN}
# Kubernetes documents this setting as always true with SYS_ADMIN.
- {op: remove, path: /spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation}
