# Generated from the chart by scripts/kustomize.
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --collector.cgroups}
- {op: add, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 30m}
- {op: add, path: /spec/template/spec/containers/0/resources/requests/memory, value: 64Mi}
