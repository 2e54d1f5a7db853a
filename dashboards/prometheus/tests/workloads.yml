# From the cgroups' counters, through the recording rules, to the alert. Steps are per minute, and
# things change after 140. Where web slows down, its IPC halves.
rule_files: [../recording.yml, ../alerts.yml]
group_eval_order: [pmu_workloads, pmu_neighbours]
tests:
  # At 210 minutes, the past has 66 samples of IPC 2, four that add up to 6, and 51 of 1.
  - name: a new neighbour, for about an hour
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x139 8.4e9+3e8x100}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
    alert_rule_test:
      - {eval_time: 148m, alertname: PmuNoisyNeighbour}
      - eval_time: 155m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 50% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.
      - eval_time: 210m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 35.98% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.
      - {eval_time: 225m, alertname: PmuNoisyNeighbour}

  - name: an old workload that starts to miss
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: 0+1e8x139 1.4e10+2e9x100}
    alert_rule_test:
      - eval_time: 155m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 50% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.

  - name: a victim whose misses rise more, and show a minute sooner
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x138 8.34e9+9e9x101}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
    alert_rule_test:
      - eval_time: 155m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 50% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.

  - name: a neighbour that slows down too, but rose first
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x139 8.4e9+9e9x100}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/batch"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/batch"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/batch"}', values: 0+4e11x138 5.56e13+2e11x101}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: 0+1e8x138 1.39e10+2e9x101}
    alert_rule_test:
      - eval_time: 155m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 50% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.

  - name: a larger rise that came later
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/late", name="late"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/late", level="l3"}', values: 0+1e8x142 1.43e10+9e9x97}
    alert_rule_test:
      - eval_time: 155m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 50% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.

  - name: a rise long before anyone slowed down
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/early", name="early"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/early", level="l3"}', values: 0+1e8x109 1.1e10+9e9x130}
    alert_rule_test:
      - eval_time: 155m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 50% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.

  - name: a neighbour whose misses were always high
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: 0+2e9x139 2.8e11+3e9x100}
    alert_rule_test:
      - {eval_time: 160m, alertname: PmuNoisyNeighbour}

  - name: a workload that slows itself down
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x139 8.4e9+3e8x100}
    alert_rule_test:
      - {eval_time: 160m, alertname: PmuNoisyNeighbour}

  - name: the same, and another rises later
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x139 8.4e9+3e8x100}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/late", name="late"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/late", level="l3"}', values: 0+1e8x145 1.46e10+9e9x94}
    alert_rule_test:
      - {eval_time: 160m, alertname: PmuNoisyNeighbour}

  - name: a victim that is nearly idle
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+3x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
    alert_rule_test:
      - {eval_time: 160m, alertname: PmuNoisyNeighbour}

  - name: nobody slows down
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
    alert_rule_test:
      - {eval_time: 160m, alertname: PmuNoisyNeighbour}

  - name: a loss within its error
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
      - {series: 'pmu_cgroup_error_ratio{instance="a", id="/x/web", collector="core"}', values: 0.3x240}
    alert_rule_test:
      - {eval_time: 160m, alertname: PmuNoisyNeighbour}

  - name: a rise within its error
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
      - {series: 'pmu_cgroup_error_ratio{instance="a", id="/x/batch", collector="cache"}', values: 0.6x240}
    alert_rule_test:
      - {eval_time: 160m, alertname: PmuNoisyNeighbour}

  - name: small errors
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_info{instance="a", id="/x/web", name="web"}', values: 1x240}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/x/web"}', values: 0+60x240}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/x/web"}', values: 0+2e11x240}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/x/web"}', values: 0+4e11x139 5.6e13+2e11x100}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/web", level="l3"}', values: 0+6e7x240}
      - {series: 'pmu_cgroup_info{instance="a", id="/x/batch", name="batch"}', values: 1x240}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/x/batch", level="l3"}', values: _x140 0+2e9x100}
      - {series: 'pmu_cgroup_error_ratio{instance="a", id="/x/web", collector="core"}', values: 0.1x240}
      - {series: 'pmu_cgroup_error_ratio{instance="a", id="/x/batch", collector="cache"}', values: 0.1x240}
    alert_rule_test:
      - eval_time: 155m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /x/web, name: web, neighbour: /x/batch, neighbour_name: batch}
            exp_annotations:
              summary: On a, the IPC of web fell by 50% when the L3 misses of batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.
