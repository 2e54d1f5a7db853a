# In each test, only the first instance should fire.
rule_files: [../alerts.yml]
tests:
  - name: an exporter that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="pmu", instance="gone"}', values: 1x9 0x30}
      - {series: 'pmu_exporter_build_info{job="pmu", instance="gone"}', values: 1x9 stale}
      - {series: 'up{job="pmu", instance="restarted"}', values: 1x9 0 0 1x28}
      - {series: 'pmu_exporter_build_info{job="pmu", instance="restarted"}', values: 1x9 stale _ 1x28}
      - {series: 'up{job="other", instance="gone"}', values: 1x9 0x30}
    alert_rule_test:
      - {eval_time: 11m, alertname: PmuExporterDown}
      - eval_time: 30m
        alertname: PmuExporterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: pmu, instance: gone}
            exp_annotations:
              summary: gone does not answer scrapes.
              runbook: Check that the service runs, and read the scrape error on Prometheus's Targets page.

  - name: an exporter that stops measuring
    interval: 1m
    input_series:
      - {series: 'pmu_snapshot_timestamp_seconds{instance="stalled"}', values: 0+60x10 600x30}
      - {series: 'pmu_snapshot_timestamp_seconds{instance="well"}', values: 0+60x40}
      - {series: 'pmu_snapshot_timestamp_seconds{instance="wrong-clock"}', values: -9000+60x40}
      - {series: 'pmu_snapshot_timestamp_seconds{instance="gone"}', values: 0+60x10 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: PmuExporterStalled}
      - {eval_time: 18m, alertname: PmuExporterStalled}
      - eval_time: 21m
        alertname: PmuExporterStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: stalled}
            exp_annotations:
              summary: stalled answers, but has stopped measuring.
              runbook: Read the exporter's log, then restart it.

  - name: a collector that was up and went down
    interval: 1m
    input_series:
      - {series: 'pmu_collector_up{instance="taken", collector="cache"}', values: 1x9 0x30}
      - series: pmu_collector_problem_info{instance="taken", collector="cache", reason="starved"}
        values: _x10 1x30
      - {series: 'pmu_collector_up{instance="never", collector="cache"}', values: 0x40}
      - series: pmu_collector_problem_info{instance="never", collector="cache", reason="no_pmu"}
        values: 1x40
      - {series: 'pmu_collector_up{instance="paused", collector="cache"}', values: 1x9 0x30}
      - series: pmu_collector_problem_info{instance="paused", collector="cache", reason="paused"}
        values: _x10 1x30
      - {series: 'pmu_collector_up{instance="partial", collector="cache"}', values: 1x40}
      - series: pmu_collector_problem_info{instance="partial", collector="cache", reason="unsupported"}
        values: 1x40
    alert_rule_test:
      - {eval_time: 15m, alertname: PmuCollectorWentDown}
      - eval_time: 30m
        alertname: PmuCollectorWentDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: taken, collector: cache, reason: starved}
            exp_annotations:
              summary: "taken lost its cache collector: starved."
              runbook: Read the cause and remedy at the exporter's /api/v1/status.

  - name: a stop of the exporter neither raises nor ends an alert
    interval: 1m
    input_series:
      - {series: 'pmu_collector_up{instance="taken", collector="cache"}', values: 1x9 0x30}
      - series: pmu_collector_problem_info{instance="taken", collector="cache", reason="starved"}
        values: _x10 1x14 stale 1x14
      - series: pmu_collector_problem_info{instance="taken", collector="cache", reason="stopped"}
        values: _x25 1 stale
      - {series: 'pmu_collector_up{instance="once", collector="cache"}', values: 1x24 0 1x14}
      - series: pmu_collector_problem_info{instance="once", collector="cache", reason="stopped"}
        values: _x25 1 stale
      - {series: 'pmu_collector_up{instance="often", collector="cache"}', values: 1x40}
      - series: pmu_collector_problem_info{instance="often", collector="cache", reason="stopped"}
        values: 1x40
      - {series: 'pmu_collector_up{instance="then-paused", collector="cache"}', values: 1x9 0x30}
      - series: pmu_collector_problem_info{instance="then-paused", collector="cache", reason="starved"}
        values: _x10 1x14 stale
      - series: pmu_collector_problem_info{instance="then-paused", collector="cache", reason="paused"}
        values: _x25 1x15
    alert_rule_test:
      - eval_time: 25m
        alertname: PmuCollectorWentDown
        exp_alerts: &still_starved
          - exp_labels: {severity: warning, instance: taken, collector: cache, reason: starved}
            exp_annotations:
              summary: "taken lost its cache collector: starved."
              runbook: Read the cause and remedy at the exporter's /api/v1/status.
      - {eval_time: 27m, alertname: PmuCollectorWentDown, exp_alerts: *still_starved}
      - {eval_time: 38m, alertname: PmuCollectorWentDown, exp_alerts: *still_starved}

  - name: a rollout that breaks a collector
    interval: 1m
    input_series:
      - {series: 'pmu_collector_up{instance="broken", pod="old", collector="cache"}', values: 1x9 stale}
      - {series: 'pmu_collector_up{instance="broken", pod="new", collector="cache"}', values: _x11 0x30}
      - series: pmu_collector_problem_info{instance="broken", pod="new", collector="cache", reason="permission"}
        values: _x11 1x30
      - {series: 'pmu_collector_up{instance="sound", pod="old", collector="cache"}', values: 1x9 stale}
      - {series: 'pmu_collector_up{instance="sound", pod="new", collector="cache"}', values: _x11 1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: PmuCollectorWentDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: broken, pod: new, collector: cache, reason: permission}
            exp_annotations:
              summary: "broken lost its cache collector: permission."
              runbook: Read the cause and remedy at the exporter's /api/v1/status.
