- {op: add, path: /spec/template/spec/containers/0/args/-, value: --collector.cgroups}

# A pod sees only its own cgroup, and so could name no other.
- op: add
  path: /spec/template/spec/volumes
  value: [{name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}]
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value: [{name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}]
