#pragma once

#include "pmu/profile/report.h"

/* Writes a report with callers, by address, as a gzipped Profile of pprof's profile.proto. */
void hotspots_write_pprof(const struct pmu_report *report, const struct pmu_query *query,
                          struct buffer *out);
