# From the cgroups' counters, through the recording rules, to the alert. Steps are per minute, and
# things change after 30. On host a, web's IPC halves as a new batch job misses L3: that should
# fire. On b nobody's misses rise, on c only web's own, on d the neighbour's were always high, on e
# web is nearly idle, and on f its IPC stays.
rule_files: [../recording.yml, ../alerts.yml]
group_eval_order: [pmu_workloads, pmu_neighbours]
tests:
  - name: a noisy neighbour
    interval: 1m
    input_series:
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="a", id="/web"}', values: 0+60x60}
      - {series: 'pmu_cgroup_cycles_total{instance="a", id="/web"}', values: 0+2e11x60}
      - {series: 'pmu_cgroup_instructions_total{instance="a", id="/web"}', values: 0+4e11x29 12e12+2e11x30}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/web", level="l3"}', values: 0+6e7x29 18e8+3e8x30}
      - {series: 'pmu_cgroup_cache_misses_total{instance="a", id="/batch", level="l3"}', values: _x30 0+2e9x30}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="b", id="/web"}', values: 0+60x60}
      - {series: 'pmu_cgroup_cycles_total{instance="b", id="/web"}', values: 0+2e11x60}
      - {series: 'pmu_cgroup_instructions_total{instance="b", id="/web"}', values: 0+4e11x29 12e12+2e11x30}
      - {series: 'pmu_cgroup_cache_misses_total{instance="b", id="/batch", level="l3"}', values: 0+2e9x60}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="c", id="/web"}', values: 0+60x60}
      - {series: 'pmu_cgroup_cycles_total{instance="c", id="/web"}', values: 0+2e11x60}
      - {series: 'pmu_cgroup_instructions_total{instance="c", id="/web"}', values: 0+4e11x29 12e12+2e11x30}
      - {series: 'pmu_cgroup_cache_misses_total{instance="c", id="/web", level="l3"}', values: 0+6e7x29 18e8+3e8x30}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="d", id="/web"}', values: 0+60x60}
      - {series: 'pmu_cgroup_cycles_total{instance="d", id="/web"}', values: 0+2e11x60}
      - {series: 'pmu_cgroup_instructions_total{instance="d", id="/web"}', values: 0+4e11x29 12e12+2e11x30}
      - {series: 'pmu_cgroup_cache_misses_total{instance="d", id="/batch", level="l3"}', values: 0+2e9x29 6e10+3e9x30}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="e", id="/web"}', values: 0+3x60}
      - {series: 'pmu_cgroup_cycles_total{instance="e", id="/web"}', values: 0+2e11x60}
      - {series: 'pmu_cgroup_instructions_total{instance="e", id="/web"}', values: 0+4e11x29 12e12+2e11x30}
      - {series: 'pmu_cgroup_cache_misses_total{instance="e", id="/batch", level="l3"}', values: _x30 0+2e9x30}
      - {series: 'pmu_cgroup_cpu_seconds_total{instance="f", id="/web"}', values: 0+60x60}
      - {series: 'pmu_cgroup_cycles_total{instance="f", id="/web"}', values: 0+2e11x60}
      - {series: 'pmu_cgroup_instructions_total{instance="f", id="/web"}', values: 0+4e11x60}
      - {series: 'pmu_cgroup_cache_misses_total{instance="f", id="/batch", level="l3"}', values: _x30 0+2e9x30}
    alert_rule_test:
      - {eval_time: 38m, alertname: PmuNoisyNeighbour}
      - eval_time: 45m
        alertname: PmuNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: info, instance: a, id: /web, neighbour: /batch}
            exp_annotations:
              summary: On a, the IPC of /web fell by 50% while the L3 misses of /batch rose.
              runbook: Compare the two on the Workloads dashboard, then move or limit the neighbour.
