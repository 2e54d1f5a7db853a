# Generated from src/recording.ts by `npm run generate`.
groups:
  - name: pmu_hosts
    rules:
      - record: instance:pmu_cycles:rate5m
        expr: sum by (job, instance) (rate(pmu_cycles_total[5m]))
      - record: instance:pmu_instructions_per_cycle:ratio_rate5m
        expr: |-
          sum by (job, instance) (rate(pmu_instructions_total[5m]) and on (job, instance, numa_node, cpu) rate(pmu_cycles_total[5m]))
          /
          (sum by (job, instance) (rate(pmu_cycles_total[5m]) and on (job, instance, numa_node, cpu) rate(pmu_instructions_total[5m])) > 0)
      - record: instance_category:pmu_topdown_lost:ratio_rate5m
        expr: |-
          sum by (job, instance, category) (rate(pmu_topdown_slots_total{category!="retiring"}[5m]) and on (job, instance, numa_node, cpu) rate(pmu_topdown_slots_total[5m]))
          / ignoring (category) group_left ()
          (sum by (job, instance) (rate(pmu_topdown_slots_total[5m]) and on (job, instance, numa_node, cpu) rate(pmu_topdown_slots_total{category!="retiring"}[5m])) > 0)
      - record: instance:pmu_memory_bound:ratio_rate5m
        expr: |-
          sum by (job, instance) ((rate(pmu_topdown_level2_slots_total{category="memory_bound"}[5m]) unless on (job, instance) (rate(pmu_topdown_slots_total[5m]) unless on (job, instance, numa_node, cpu) rate(pmu_topdown_level2_slots_total{category="memory_bound"}[5m]))) and on (job, instance, numa_node, cpu) rate(pmu_topdown_slots_total[5m]))
          /
          (sum by (job, instance) (rate(pmu_topdown_slots_total[5m]) and on (job, instance, numa_node, cpu) (rate(pmu_topdown_level2_slots_total{category="memory_bound"}[5m]) unless on (job, instance) (rate(pmu_topdown_slots_total[5m]) unless on (job, instance, numa_node, cpu) rate(pmu_topdown_level2_slots_total{category="memory_bound"}[5m])))) > 0)
      - record: instance:pmu_l3_misses_per_1000_instructions:ratio_rate5m
        expr: |-
          1000 * sum by (job, instance) (rate(pmu_cache_misses_total{level="l3"}[5m]) and on (job, instance, numa_node, cpu) rate(pmu_instructions_total[5m]))
          /
          (sum by (job, instance) (rate(pmu_instructions_total[5m]) and on (job, instance, numa_node, cpu) rate(pmu_cache_misses_total{level="l3"}[5m])) > 0)
      - record: instance:pmu_remote_dram:ratio_rate5m
        expr: |-
          sum by (job, instance) (rate(pmu_l3_miss_loads_total{source="remote_dram"}[5m]) and on (job, instance, numa_node, cpu) rate(pmu_l3_miss_loads_total{source=~"local_dram|remote_dram"}[5m]))
          /
          (sum by (job, instance) (rate(pmu_l3_miss_loads_total{source=~"local_dram|remote_dram"}[5m]) and on (job, instance, numa_node, cpu) rate(pmu_l3_miss_loads_total{source="remote_dram"}[5m])) > 0)
  - name: pmu_nodes
    rules:
      - record: numa_node:pmu_cycles:rate5m
        expr: sum by (job, instance, numa_node) (rate(pmu_cycles_total[5m]))
      - record: numa_node:pmu_remote_dram_loads:rate5m
        expr: sum by (job, instance, numa_node) (rate(pmu_l3_miss_loads_total{source="remote_dram"}[5m]))
      - record: numa_node:pmu_remote_dram:ratio_rate5m
        expr: |-
          sum by (job, instance, numa_node) (rate(pmu_l3_miss_loads_total{source="remote_dram"}[5m]) and on (job, instance, numa_node, cpu) rate(pmu_l3_miss_loads_total{source=~"local_dram|remote_dram"}[5m]))
          /
          (sum by (job, instance, numa_node) (rate(pmu_l3_miss_loads_total{source=~"local_dram|remote_dram"}[5m]) and on (job, instance, numa_node, cpu) rate(pmu_l3_miss_loads_total{source="remote_dram"}[5m])) > 0)
      - record: numa_node:pmu_hitm_per_1000_instructions:ratio_rate5m
        expr: |-
          1000 * sum by (job, instance, numa_node) ((rate(pmu_l3_snoops_total{result="hitm"}[5m]) or rate(pmu_l3_miss_loads_total{source="remote_hitm"}[5m])) and on (job, instance, numa_node, cpu) rate(pmu_instructions_total[5m]))
          /
          (sum by (job, instance, numa_node) (rate(pmu_instructions_total[5m]) and on (job, instance, numa_node, cpu) (rate(pmu_l3_snoops_total{result="hitm"}[5m]) or rate(pmu_l3_miss_loads_total{source="remote_hitm"}[5m]))) > 0)
      - record: numa_node:pmu_slow_loads:ratio_rate5m
        expr: |-
          1 - sum by (job, instance, numa_node) (rate(pmu_load_latency_cycles_bucket{source!="l1d", le=~"1024([.]0)?"}[5m]))
          /
          (sum by (job, instance, numa_node) (rate(pmu_load_latency_cycles_count{source!="l1d"}[5m])) > 0)
  - name: pmu_workloads
    rules:
      - record: cgroup:pmu_name:info
        expr: max by (job, instance, id, name) (label_replace(topk by (job, instance, id) (1, max by (job, instance, id, name) (pmu_cgroup_info)), "name", "$1", "name", "(.+)"))
      - record: cgroup:pmu_cpu_seconds:rate5m
        expr: sum by (job, instance, id) (rate(pmu_cgroup_cpu_seconds_total[5m]))
      - record: cgroup:pmu_instructions_per_cycle:ratio_rate5m
        expr: |-
          sum by (job, instance, id) (rate(pmu_cgroup_instructions_total[5m]))
          /
          (sum by (job, instance, id) (rate(pmu_cgroup_cycles_total[5m])) > 0)
      - record: cgroup:pmu_l3_misses:rate5m
        expr: sum by (job, instance, id) (rate(pmu_cgroup_cache_misses_total{level="l3"}[5m]))
      - record: cgroup:pmu_l3_misses_rise:rate5m
        expr: |-
          cgroup:pmu_l3_misses:rate5m - sum_over_time(cgroup:pmu_l3_misses:rate5m[2h] offset 15m)
          / on (job, instance) group_left ()
          max by (job, instance) (count_over_time(cgroup:pmu_l3_misses:rate5m[2h] offset 15m))
          or cgroup:pmu_l3_misses:rate5m
      - record: cgroup:pmu_instructions_per_cycle_loss:ratio_rate5m
        expr: 1 - cgroup:pmu_instructions_per_cycle:ratio_rate5m / (avg_over_time(cgroup:pmu_instructions_per_cycle:ratio_rate5m[2h] offset 15m) > 0)
      - record: cgroup:pmu_slowed:timestamp_seconds
        expr: |-
          (cgroup:pmu_slowed:timestamp_seconds and (cgroup:pmu_instructions_per_cycle_loss:ratio_rate5m{id!~"/|other"} > 0.25 and cgroup:pmu_cpu_seconds:rate5m > 0.1
          unless cgroup:pmu_instructions_per_cycle_loss:ratio_rate5m < 2 * max by (job, instance, id) (avg_over_time(pmu_cgroup_error_ratio{collector="core"}[5m]))))
          or
          (cgroup:pmu_instructions_per_cycle_loss:ratio_rate5m{id!~"/|other"} > 0.25 and cgroup:pmu_cpu_seconds:rate5m > 0.1
          unless cgroup:pmu_instructions_per_cycle_loss:ratio_rate5m < 2 * max by (job, instance, id) (avg_over_time(pmu_cgroup_error_ratio{collector="core"}[5m]))) * 0 + time()
      - record: cgroup:pmu_l3_misses_risen:timestamp_seconds
        expr: |-
          (cgroup:pmu_l3_misses_risen:timestamp_seconds and (cgroup:pmu_l3_misses_rise:rate5m > 1e6 and cgroup:pmu_l3_misses_rise:rate5m > cgroup:pmu_l3_misses:rate5m / 2
          unless cgroup:pmu_l3_misses_rise:rate5m < 2 * cgroup:pmu_l3_misses:rate5m * max by (job, instance, id) (avg_over_time(pmu_cgroup_error_ratio{collector="cache"}[5m]))))
          or
          (cgroup:pmu_l3_misses_rise:rate5m > 1e6 and cgroup:pmu_l3_misses_rise:rate5m > cgroup:pmu_l3_misses:rate5m / 2
          unless cgroup:pmu_l3_misses_rise:rate5m < 2 * cgroup:pmu_l3_misses:rate5m * max by (job, instance, id) (avg_over_time(pmu_cgroup_error_ratio{collector="cache"}[5m]))) * 0 + time()
      - record: cgroup:pmu_noisy_neighbour:info
        expr: |-
          0 * bottomk by (job, instance) (1,
          (cgroup:pmu_l3_misses_risen:timestamp_seconds > on (job, instance) group_left () min by (job, instance) (cgroup:pmu_slowed:timestamp_seconds) - 900)
          + (cgroup:pmu_slowed:timestamp_seconds * 0 + 120 or cgroup:pmu_l3_misses_risen:timestamp_seconds * 0) + 1e6 / cgroup:pmu_l3_misses_rise:rate5m) + 1
