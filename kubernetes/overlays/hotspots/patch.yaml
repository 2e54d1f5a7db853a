# Generated from the chart by scripts/kustomize.
- {op: add, path: /spec/template/spec/hostPID, value: true}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --collector.hotspots}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --hotspots.store=/var/lib/pmu_exporter/profiles}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SYS_PTRACE}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: DAC_READ_SEARCH}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: CHECKPOINT_RESTORE}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SYSLOG}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SETUID}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SETGID}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: KILL}
- op: add
  path: /spec/template/spec/containers/0/securityContext/appArmorProfile
  value: {type: Unconfined}
- {op: add, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 100m}
- {op: add, path: /spec/template/spec/containers/0/resources/requests/memory, value: 160Mi}
