# Generated from the chart by scripts/kustomize.
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --collector.cgroups}
