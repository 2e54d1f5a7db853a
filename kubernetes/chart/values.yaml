image:
  repository: registry.example.com/pmu_exporter # Where you pushed the image.
  tag: "" # By default the chart's version.
imagePullSecrets: []

granularity: node
extraArgs: []

# Stock Debian and Ubuntu need CAP_SYS_ADMIN, and so does CRI-O's seccomp profile. With
# kernel.perf_event_paranoid at 2 or less, the exporter drops it at its start, and this may be false.
sysAdmin: true

# The counters of each container, with the names of pods.
cgroups:
  enabled: false

# The pod can then read every process and file of its node. It needs Kubernetes 1.30.
hotspots:
  enabled: false
  store: /var/lib/pmu_exporter # On the node. If it is empty, nothing is stored.

# A Secret with the key web.yml, and any files that it names. They are in /etc/pmu_exporter.
webConfigSecret: ""

# These two are for the Prometheus Operator, which may select them by their labels.
podMonitor:
  enabled: false
  labels: {}
  endpoint: {} # Further fields, such as interval, scheme, tlsConfig and basicAuth.
rules:
  enabled: false
  labels: {}

# As ConfigMaps, for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}

# By default, requests that fit the collectors. Set no CPU limit: a throttled exporter gives the
# counters their turns late.
resources: {}

maxUnavailable: 10% # During a rollout.
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
priorityClassName: ""
