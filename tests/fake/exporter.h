/* The exporter's publisher on a fake machine. */
#pragma once

#include "exporter/format/format.h"
#include "exporter/publisher.h"
#include "tests/fake/kernel.h"
#include "tests/fake/machine.h"

struct fake_exporter {
    struct config config;
    struct publisher *publisher;
    struct error error;
};

/* What the fake budget_claim() gives: fake events take no real descriptors. */
extern size_t fake_descriptors;

/* The service's is a second. With 0 it is like the others. */
extern int64_t fake_first_interval_ns;

/* Starts counting. `flags` ends with NULL. Stop it even if it fails. */
int fake_exporter_start(struct fake_exporter *exporter, struct pmu_paths paths,
                        const char *const *flags);
void fake_exporter_stop(struct fake_exporter *exporter);

/* Runs until there is a new snapshot, and gives the caller a reference to it; NULL if none comes
 * within 10 intervals. */
struct snapshot *fake_exporter_next(struct fake_exporter *exporter);

/* Replaces `*latest` with each of the next snapshots. Exits if one doesn't come. */
void fake_exporter_run(struct fake_exporter *exporter, int intervals, struct snapshot **latest);

/* A gauge of a scope, by the name that members_find() takes. */
static inline double gauge_of(const struct snapshot *snapshot, const struct scope *scope,
                              const char *name)
{
    return scope->gauges[members_find(snapshot->members, name)->index];
}

#define FLAGS(...) ((const char *const[]){__VA_ARGS__, NULL})
