/* The one table of metric families, behind Prometheus text, JSON and the reference docs. */
#pragma once

#include "exporter/config.h"

enum gauge {
    GAUGE_IPC,
    GAUGE_BRANCH_MISS,
    GAUGE_CACHE_HIT,                        /* by level */
    GAUGE_CACHE_MPKI = GAUGE_CACHE_HIT + 3, /* by level */
    GAUGE_TLB_MISS = GAUGE_CACHE_MPKI + 3,
    GAUGE_REMOTE_DRAM,
    GAUGE_TOPDOWN, /* by counter of both levels, from COUNTER_RETIRING on */
    GAUGE_COVERAGE = GAUGE_TOPDOWN + COUNTER_CORE_BOUND + 1 - COUNTER_RETIRING, /* by collector */
    GAUGES = GAUGE_COVERAGE + PMU_COLLECTORS
};

static inline int topdown_gauge(int counter)
{
    return GAUGE_TOPDOWN + counter - COUNTER_RETIRING;
}

/* A family with one member for each value of its own label. */
struct family {
    enum { CPU_COUNTER, SOCKET_COUNTER, GAUGE } kind;
    const char *key;   /* Its name without "pmu_", the scope and "_total". */
    const char *label; /* NULL if it has one member. */
    int first, count;  /* Its members' places among the counters or gauges. */
    const char *help;
    int like; /* For a gauge, the counter whose collector and label values it shares. */
};

/* Each ends with a NULL key. */
extern const struct family cpu_counter_families[], socket_counter_families[], gauge_families[];

int family_size(const struct family *family, const struct config *config);
const char *member_label(const struct family *family, int member, const struct config *config);
enum pmu_collector member_collector(const struct family *family, int member);

/* The families that have a shape of their own. */
enum special_family {
    FAMILY_LATENCY,
    FAMILY_SAMPLES,
    FAMILY_LOST_SAMPLES,
    FAMILY_HOTSPOTS,
    FAMILY_UP,
    FAMILY_PROBLEM,
    FAMILY_TIMESTAMP,
    FAMILY_CPU_INFO,
    FAMILY_MODEL_INFO,
    FAMILY_BUILD_INFO,
    FAMILY_PROCESS_CPU,
    FAMILY_PROCESS_RESIDENT,
    FAMILY_PROCESS_VIRTUAL,
    FAMILY_PROCESS_OPEN_FDS,
    FAMILY_PROCESS_MAX_FDS,
    FAMILY_PROCESS_START,
    SPECIAL_FAMILIES
};

struct special {
    const char *name, *type, *labels, *help;
};

extern const struct special special_families[SPECIAL_FAMILIES];
