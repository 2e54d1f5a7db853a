/* On a hybrid CPU, one type of core may lack a counter. A gauge of it would then cover fewer CPUs
 * than the gauges beside it, and a part could exceed its whole. */
#pragma once

#include "exporter/metrics/snapshot.h"

/* Takes such gauges out of the host and the nodes. */
void withhold_partial_gauges(struct snapshot *snapshot, const struct gauges *gauges);
