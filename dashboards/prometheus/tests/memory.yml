# From the exporter's counters, through the recording rules, to the alerts. Node 0 should fire;
# node 1 is healthy, and node 2 has the ratios of node 0 but is nearly idle. Steps are per minute.
rule_files: [../recording.yml, ../alerts.yml]
group_eval_order: [pmu_nodes, pmu_memory]
tests:
  - name: remote DRAM
    interval: 1m
    input_series:
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="0", source="local_dram"}', values: 0+6e8x30}
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="0", source="remote_dram"}', values: 0+4e8x30}
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="0", source="remote_cache"}', values: 0+9e8x30}
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="1", source="local_dram"}', values: 0+10e8x30}
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="1", source="remote_dram"}', values: 0+4e8x30}
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="2", source="local_dram"}', values: 0+6e4x30}
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="2", source="remote_dram"}', values: 0+4e4x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PmuRemoteDramHigh}
      - eval_time: 25m
        alertname: PmuRemoteDramHigh
        exp_alerts:
          - exp_labels: {severity: info, instance: a, numa_node: 0}
            exp_annotations:
              summary: Node 0 of a gets 40% of its DRAM loads from another node.
              runbook: Find the process at the exporter's /api/v1/hotspots?event=load_latency&by=placement, and keep it and its memory on one node.

  - name: saturation that lasts, with dips or on one node, and not a burst
    interval: 1m
    input_series:
      - {series: 'pmu_socket_memory_utilization_ratio{instance="a", socket="0"}', values: 0.8x10 0.5 0.8x20}
      - {series: 'pmu_socket_memory_utilization_ratio{instance="a", socket="1"}', values: 0.6x30}
      - {series: 'pmu_socket_memory_utilization_ratio{instance="a", socket="2"}', values: 0.1x15 0.9x15}
      - {series: 'pmu_socket_memory_utilization_ratio{instance="a", socket="3"}', values: 0.25x30}
      - {series: 'pmu_socket_fullest_channel_utilization_ratio{instance="a", socket="3"}', values: 0.85x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PmuMemorySaturated}
      - eval_time: 25m
        alertname: PmuMemorySaturated
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, socket: 0}
            exp_annotations:
              summary: A memory channel of socket 0 of a moves 80% of its peak.
              runbook: See which workloads miss L3 most on the Workloads dashboard, or which data at the exporter's /api/v1/hotspots?event=load_latency&by=data. Then move less data, or spread the work and its memory over more nodes.
          - exp_labels: {severity: warning, instance: a, socket: 3}
            exp_annotations:
              summary: A memory channel of socket 3 of a moves 85% of its peak.
              runbook: See which workloads miss L3 most on the Workloads dashboard, or which data at the exporter's /api/v1/hotspots?event=load_latency&by=data. Then move less data, or spread the work and its memory over more nodes.

  - name: HITM within and between nodes
    interval: 1m
    input_series:
      - {series: 'pmu_cycles_total{instance="a", numa_node="0"}', values: 0+2e11x30}
      - {series: 'pmu_instructions_total{instance="a", numa_node="0"}', values: 0+1e11x30}
      - {series: 'pmu_l3_snoops_total{instance="a", numa_node="0", result="hitm"}', values: 0+9e7x30}
      - {series: 'pmu_l3_miss_loads_total{instance="a", numa_node="0", source="remote_hitm"}', values: 0+6e7x30}
      - {series: 'pmu_cycles_total{instance="a", numa_node="1"}', values: 0+2e11x30}
      - {series: 'pmu_instructions_total{instance="a", numa_node="1"}', values: 0+1e11x30}
      - {series: 'pmu_l3_snoops_total{instance="a", numa_node="1", result="hitm"}', values: 0+9e7x30}
      - {series: 'pmu_l3_snoops_total{instance="a", numa_node="1", result="hit"}', values: 0+9e9x30}
      - {series: 'pmu_cycles_total{instance="a", numa_node="2"}', values: 0+2e8x30}
      - {series: 'pmu_instructions_total{instance="a", numa_node="2"}', values: 0+1e8x30}
      - {series: 'pmu_l3_snoops_total{instance="a", numa_node="2", result="hitm"}', values: 0+15e4x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PmuHitmHigh}
      - eval_time: 25m
        alertname: PmuHitmHigh
        exp_alerts:
          - exp_labels: {severity: info, instance: a, numa_node: 0}
            exp_annotations:
              summary: Node 0 of a has 1.5 contended loads per 1,000 instructions.
              runbook: Find the cache line at the exporter's /api/v1/contention, then split the lock or pad the variables.

  - name: tail latency, with the bound as Prometheus 2 and 3 store it
    interval: 1m
    input_series:
      - {series: 'pmu_cycles_total{instance="a", numa_node="0"}', values: 0+2e11x30}
      - {series: 'pmu_load_latency_cycles_count{instance="a", numa_node="0", source="l1d"}', values: 0+9000x30}
      - {series: 'pmu_load_latency_cycles_bucket{instance="a", numa_node="0", source="l1d", le="1024.0"}', values: 0+9000x30}
      - {series: 'pmu_load_latency_cycles_count{instance="a", numa_node="0", source="local_dram"}', values: 0+1000x30}
      - {series: 'pmu_load_latency_cycles_bucket{instance="a", numa_node="0", source="local_dram", le="1024.0"}', values: 0+900x30}
      - {series: 'pmu_cycles_total{instance="a", numa_node="1"}', values: 0+2e11x30}
      - {series: 'pmu_load_latency_cycles_count{instance="a", numa_node="1", source="local_dram"}', values: 0+1000x30}
      - {series: 'pmu_load_latency_cycles_bucket{instance="a", numa_node="1", source="local_dram", le="1024"}', values: 0+960x30}
      - {series: 'pmu_cycles_total{instance="a", numa_node="2"}', values: 0+2e8x30}
      - {series: 'pmu_load_latency_cycles_count{instance="a", numa_node="2", source="local_dram"}', values: 0+1000x30}
      - {series: 'pmu_load_latency_cycles_bucket{instance="a", numa_node="2", source="local_dram", le="1024"}', values: 0+900x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PmuLoadLatencyTailHigh}
      - eval_time: 25m
        alertname: PmuLoadLatencyTailHigh
        exp_alerts:
          - exp_labels: {severity: info, instance: a, numa_node: 0}
            exp_annotations:
              summary: On node 0 of a, 10% of L1 misses take over 1,024 cycles.
              runbook: On the Memory dashboard, see which source is slow. The exporter's /api/v1/hotspots?event=load_latency&by=data says which data waits.
