apiVersion: v2
name: pmu-exporter
description: Hardware performance counters of every node, for Prometheus
version: 2.0.0
appVersion: 2.0.0
