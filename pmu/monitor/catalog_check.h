/* Whether a catalog will do for this machine and the events that the user names. */
#pragma once

#include "pmu/monitor/session.h"

/* -EINVAL: the custom event with the index *bad_custom means nothing on any type of core. */
int pmu_session_check_custom(const struct pmu_session *session, int *bad_custom, struct error *err);

/* Checks another catalog against the session's CPUs, without disturbing its counters. Also fails if
 * that catalog would leave nothing to count. */
int pmu_session_check_catalog(const struct pmu_session *session, const struct pmu_catalog *catalog,
                              int *bad_custom, struct error *err);
