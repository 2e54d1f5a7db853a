/* Ends an interval: turns a session's counts into readings for the observer, and into health. */
#pragma once

#include "pmu/monitor/session.h"

/* Notes how long each CPU has been busy, so that the next interval can be held against it. */
void pmu_session_note_busy(struct pmu_session *session);

/* Throws away what has been counted so far, so that groups that never pause count exactly. */
void pmu_session_rewind(struct pmu_session *session);

/* CPUs that are no longer online are left out. */
void pmu_session_measure(struct pmu_session *session, int64_t span_ns,
                         struct pmu_health health[PMU_COLLECTORS]);
