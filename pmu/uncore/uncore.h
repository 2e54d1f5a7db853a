/* The counters of a whole socket: its memory, links, devices, L3s and energy. */
#pragma once

#include "pmu/catalog/model.h"
#include "pmu/count/problem.h"
#include "pmu/count/value.h"

/* After a socket's own counters come the utilisation of its fullest channel times seconds, and the
 * hits and misses of each of its L3s. */
enum { PMU_FULLEST_CHANNEL = SOCKET_COUNTERS, PMU_FIRST_L3_VALUE };
enum { PMU_MOST_L3S = 32, PMU_SOCKET_VALUES = PMU_FIRST_L3_VALUE + 2 * PMU_MOST_L3S };

static inline int pmu_l3_value(int l3, int counter)
{
    return PMU_FIRST_L3_VALUE + 2 * (l3 % PMU_MOST_L3S) + counter - COUNTER_L3_REQUEST_HITS;
}

static inline enum pmu_collector pmu_socket_value_collector(int value)
{
    if (value < SOCKET_COUNTERS)
        return pmu_socket_counters[value].collector;
    return value == PMU_FULLEST_CHANNEL ? PMU_BANDWIDTH : PMU_L3;
}

struct pmu_socket_reading {
    int socket, node; /* The node is -1 if the socket has several. */
    int64_t span_ns;
    struct pmu_value counters[PMU_SOCKET_VALUES];
    int first_l3; /* The id of the L3 whose values come first. */
    double coverage[PMU_COLLECTORS];
};

struct pmu_uncore {
    enum pmu_collector collector;
    const struct pmu_uncore_choice
        *choice;       /* The catalog's entry that this machine has, or NULL. */
    uint32_t counters; /* A bit for each of its counters that this machine has. */
    struct pmu_problem problem;
    struct pmu_problem bad_entry; /* What a user's catalog describes and the PMU lacks. */
    struct pmu_box *boxes;
    int n_boxes;
    double given_peak;
    bool died; /* A counter stopped answering. */
};

struct pmu_uncore_site {
    const struct pmu_topology *topology;
    const struct pmu_identity *identity;
    const struct cpuset *spared; /* CPUs that are to be left alone. */
    double memory_peak;          /* Bytes a second of a socket whose own can't be read, or 0. */
};

/* Finds what there is to count, and opens nothing. */
int pmu_uncore_find(struct pmu_uncore *uncore, enum pmu_collector collector,
                    const struct pmu_model *model, const struct pmu_uncore_site *site,
                    struct error *err);

size_t pmu_uncore_descriptors(const struct pmu_uncore *uncore);

/* Opens and starts all that it can, or takes it as it is from `earlier`, which may be NULL and is
 * left closed. Returns the first failure, described in `problem`. */
int pmu_uncore_open(struct pmu_uncore *uncore, struct pmu_uncore *earlier,
                    const struct pmu_paths *paths);
void pmu_uncore_close(struct pmu_uncore *uncore);
void pmu_uncore_free(struct pmu_uncore *uncore);

/* These return what is wrong on a socket, or NULL, and say whether it counts anything. The first
 * fills in the collector's part of its reading. The second is for before anything is counted. */
const struct pmu_problem *pmu_uncore_read(struct pmu_uncore *uncore,
                                          struct pmu_socket_reading *reading, bool *counts);
const struct pmu_problem *pmu_uncore_expect(const struct pmu_uncore *uncore, int socket,
                                            bool *counts);
