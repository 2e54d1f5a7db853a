/* Ends an interval: turns a session's counts into readings for the observer, and into health. */
#pragma once

#include "pmu/monitor/session.h"

/* Room to work in, so that an interval allocates nothing. */
int pmu_workspace_new(const struct pmu_session *session, struct pmu_workspace **out,
                      struct error *err);
void pmu_workspace_free(struct pmu_workspace *workspace); /* Accepts NULL. */

/* Notes how long each CPU has been busy, so that the next interval can be held against it. */
void pmu_session_note_busy(struct pmu_session *session);

/* Throws away what has been counted so far, so that groups that never pause count exactly. */
void pmu_session_rewind(struct pmu_session *session);

/* CPUs that are no longer online are left out. */
void pmu_session_measure(struct pmu_session *session, int64_t span_ns,
                         struct pmu_health health[PMU_COLLECTORS]);

/* The health that the plan promises, before anything is counted. */
void pmu_session_expected_health(const struct pmu_session *session,
                                 struct pmu_health health[PMU_COLLECTORS]);
