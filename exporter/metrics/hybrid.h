/* On a hybrid CPU, one type of core may lack a counter. Its sum would then cover fewer CPUs than
 * the sums beside it, and a part could exceed its whole. */
#pragma once

#include "exporter/metrics/snapshot.h"

/* Takes such counters, and the gauges made from them, out of the host and the nodes. */
void withhold_partial_sums(struct snapshot *snapshot, const struct gauges *gauges);
