/* Evaluates the metrics of --metric. Their operands are counts per second, because a formula that
 * is no ratio would otherwise depend on how long the window happens to be. */
#pragma once

#include "exporter/metrics/snapshot.h"

/* Sets `metrics` of the host, the nodes and the CPUs. */
void evaluate_custom_metrics(struct snapshot *snapshot, const struct totals *totals);
