# Needs recording.yml. The thresholds are starting points: set them from your own hosts' past.
groups:
  - name: pmu_health
    rules:
      # Whatever the job is called: a target that was this exporter within the last six hours.
      - alert: PmuExporterDown
        expr: up == 0 and on (job, instance) last_over_time(pmu_exporter_build_info[6h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: Check that the service runs, and read the scrape error on Prometheus's Targets page.

      # By change, not by age, so that a host's clock can be wrong. Widen the range if --interval
      # is over 5m.
      - alert: PmuExporterStalled
        expr: pmu_snapshot_timestamp_seconds and changes(pmu_snapshot_timestamp_seconds[5m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} answers, but has stopped measuring."
          runbook: Read the exporter's log, then restart it.

      # A collector that never worked on this machine is no news, and a pause is someone's wish.
      # `stopped` replaces the reason for one interval; the range keeps the alert from starting over.
      # A rollout changes a target's other labels, such as `pod`.
      - alert: PmuCollectorWentDown
        expr: |
          last_over_time(pmu_collector_problem_info{reason!="paused"}[5m])
          and on (job, instance, collector)
          (pmu_collector_up == 0 and on (job, instance, collector) max_over_time(pmu_collector_up[1d]) == 1)
          unless on (job, instance, collector) pmu_collector_problem_info{reason="paused"}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} lost its {{ $labels.collector }} collector: {{ $labels.reason }}."
          runbook: Read the cause and remedy at the exporter's /api/v1/status.

  # Each has a floor, as the ratios of a nearly idle node mean little.
  - name: pmu_memory
    rules:
      - alert: PmuRemoteDramHigh
        expr: |
          numa_node:pmu_remote_dram:ratio_rate5m > 0.3
          and numa_node:pmu_remote_dram_loads:rate5m > 1e6
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            Node {{ $labels.numa_node }} of {{ $labels.instance }} gets
            {{ $value | humanizePercentage }} of its DRAM loads from another node.
          runbook: Find the process at the exporter's /api/v1/hotspots?event=load_latency&by=placement, and keep it and its memory on one node.

      - alert: PmuMemorySaturated
        expr: |
          avg_over_time(pmu_socket_fullest_channel_utilization_ratio[5m]) >= 0.7
          or avg_over_time(pmu_socket_memory_utilization_ratio[5m]) >= 0.7
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            A memory channel of socket {{ $labels.socket }} of {{ $labels.instance }} moves
            {{ $value | humanizePercentage }} of its peak.
          runbook: See which workloads miss L3 most on the Workloads dashboard, or which data at the exporter's /api/v1/hotspots?event=load_latency&by=data. Then move less data, or spread the work and its memory over more nodes.

      - alert: PmuHitmHigh
        expr: |
          numa_node:pmu_hitm_per_1000_instructions:ratio_rate5m > 1
          and numa_node:pmu_cycles:rate5m > 1e9
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            Node {{ $labels.numa_node }} of {{ $labels.instance }} has {{ $value | humanize }}
            contended loads per 1,000 instructions.
          runbook: Find the cache line at the exporter's /api/v1/contention, then split the lock or pad the variables.

      - alert: PmuLoadLatencyTailHigh
        expr: |
          numa_node:pmu_slow_loads:ratio_rate5m > 0.05
          and numa_node:pmu_cycles:rate5m > 1e9
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            On node {{ $labels.numa_node }} of {{ $labels.instance }},
            {{ $value | humanizePercentage }} of L1 misses take over 1,024 cycles.
          runbook: On the Memory dashboard, see which source is slow. The exporter's /api/v1/hotspots?event=load_latency&by=data says which data waits.

  # src/recording.ts says who counts as slowed, and who as the neighbour. One that slows itself down
  # raises no alert.
  - name: pmu_neighbours
    rules:
      - alert: PmuNoisyNeighbour
        expr: |
          (
            cgroup:pmu_instructions_per_cycle_loss:ratio_rate5m
            and cgroup:pmu_slowed:timestamp_seconds
            unless cgroup:pmu_noisy_neighbour:info
          )
          * on (job, instance, id) group_left (name) cgroup:pmu_name:info
          * on (job, instance) group_left (neighbour, neighbour_name)
          label_replace(label_replace(
            cgroup:pmu_name:info and on (job, instance, id) cgroup:pmu_noisy_neighbour:info,
            "neighbour", "$1", "id", "(.+)"), "neighbour_name", "$1", "name", "(.+)")
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            On {{ $labels.instance }}, the IPC of {{ $labels.name }} fell by
            {{ $value | humanizePercentage }} when the L3 misses of {{ $labels.neighbour_name }} rose.
          runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.
