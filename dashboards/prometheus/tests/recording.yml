rule_files: [../recording.yml]
tests:
  - name: a ratio divides sums, over the CPUs that count both operands
    interval: 1m
    input_series:
      - {series: 'pmu_cycles_total{instance="hybrid", cpu="0"}', values: 0+180x10}
      - {series: 'pmu_instructions_total{instance="hybrid", cpu="0"}', values: 0+60x10}
      - {series: 'pmu_cache_misses_total{instance="hybrid", cpu="0", level="l3"}', values: 0+15x10}
      - {series: 'pmu_cycles_total{instance="hybrid", cpu="1"}', values: 0+60x10}
      - {series: 'pmu_instructions_total{instance="hybrid", cpu="1"}', values: 0+120x10}
      - {series: 'pmu_cycles_total{instance="idle", cpu="0"}', values: 5x10}
      - {series: 'pmu_instructions_total{instance="idle", cpu="0"}', values: 5x10}
    promql_expr_test:
      # The mean of the two CPUs' ratios would be 7/6. The idle host has no value, not NaN.
      - expr: sum by (instance) (instance:pmu_instructions_per_cycle:ratio_rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{instance="hybrid"}', value: 0.75}]
      # The instructions of CPU 1, which can't count L3 misses, are left out.
      - expr: sum by (instance) (instance:pmu_l3_misses_per_1000_instructions:ratio_rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{instance="hybrid"}', value: 250}]
      - expr: instance:pmu_remote_dram:ratio_rate5m
        eval_time: 10m
        exp_samples: []

  - name: a Top-Down part that only some of a host's CPUs count has no share
    interval: 1m
    input_series:
      - {series: 'pmu_topdown_slots_total{instance="hybrid", cpu="0", category="backend_bound"}', values: 0+240x10}
      - {series: 'pmu_topdown_slots_total{instance="hybrid", cpu="1", category="retiring"}', values: 0+240x10}
      - {series: 'pmu_topdown_level2_slots_total{instance="hybrid", cpu="0", category="memory_bound"}', values: 0+180x10}
      - {series: 'pmu_topdown_slots_total{instance="uniform", cpu="0", category="backend_bound"}', values: 0+240x10}
      - {series: 'pmu_topdown_level2_slots_total{instance="uniform", cpu="0", category="memory_bound"}', values: 0+180x10}
    promql_expr_test:
      - expr: sum by (instance) (instance:pmu_memory_bound:ratio_rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{instance="uniform"}', value: 0.75}]
