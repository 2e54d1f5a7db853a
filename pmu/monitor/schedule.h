/* Decides when each core's turn ends: on its overflow, on a rest's timer, or on a tick of the
 * clock. An interval is a whole number of ticks. Where no core goes by the clock, they are a second
 * apart. */
#pragma once

#include "pmu/machine/kernel.h"
#include "pmu/monitor/budget.h"
#include "pmu/monitor/session.h"

struct pmu_ticks {
    int64_t end_ns, tick_ns, deadline_ns;
    int64_t left; /* After the current one. */
};

void pmu_ticks_begin(struct pmu_ticks *ticks, int64_t now_ns, int64_t end_ns, int64_t count);

/* Starts the next tick. After a delay the rest still get half their time, and the end moves. */
void pmu_ticks_advance(struct pmu_ticks *ticks, int64_t now_ns);

struct pmu_schedule {
    int watch, client_watch; /* With the overflows and the client's descriptor; with that alone. */
    struct pmu_ticks ticks;
    struct pmu_budget budget;
    double spacing_ns; /* That the budget asks for. */
    bool any_by_work, awaits_rings;
    int64_t timer_ns; /* The earliest of the cores'. */
    int64_t due_ns;   /* When the next step is expected, without the time that the last one took. */
    int ready[KERNEL_WATCH_MAX], n_ready; /* The cores that have overflowed. */
    int uncharged;                        /* Steps since the budget was charged. */
};

int pmu_schedule_open(struct pmu_schedule *schedule, struct error *err);
void pmu_schedule_close(struct pmu_schedule *schedule); /* Accepts one that failed to open. */

int pmu_schedule_watch(struct pmu_schedule *schedule, int fd);

/* `first` says that the session has just been started. A closed one has no turns. */
void pmu_schedule_begin_interval(struct pmu_schedule *schedule, struct pmu_session *session,
                                 bool closed, bool first, int64_t end_ns, int64_t length_ns);

int64_t pmu_schedule_deadline(const struct pmu_schedule *schedule);
bool pmu_schedule_wait(struct pmu_schedule *schedule, int64_t until_ns);

/* Gives the turns that are due. Returns whether the interval is over. */
bool pmu_schedule_step(struct pmu_schedule *schedule, struct pmu_session *session);

/* Call the first before the session is measured, and the second after. */
void pmu_schedule_end_turns(struct pmu_schedule *schedule, struct pmu_session *session);
void pmu_schedule_end_interval(struct pmu_schedule *schedule, const struct pmu_session *session,
                               int64_t span_ns);
