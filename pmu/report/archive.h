/* The folder of stored profiles: a file for each event and minute.
 *
 * A file is written whole, renamed into place and never changed, and its name says all that is
 * needed to find it. So there is no index to damage, and a fault costs only the file that has it.
 * To make long ranges quick, `merged/` has the same samples again in longer spans, thinned. Those
 * are made anew whenever they are missing or their minutes change.
 *
 * Ages go by the monotonic clock, so that a date that steps deletes nothing.
 *
 * One thread adds and tends. Any may read. */
#pragma once

#include "pmu/base/error.h"
#include "pmu/report/profile.h"

struct pmu_archive_options {
    const char *path; /* It must outlive the archive. */
    int64_t retention_seconds;
    uint64_t max_bytes;
    void (*log)(bool is_warning, const char *message);
};

/* One instant, in Unix seconds and in monotonic ones. */
struct pmu_instant {
    int64_t date, second;
};

struct pmu_archive;

/* Fails only if the path can never work. After other faults it logs, and tries again later. */
int pmu_archive_open(struct pmu_archive_options options, struct pmu_instant now,
                     struct pmu_archive **out, struct error *err);
void pmu_archive_close(struct pmu_archive *archive); /* Accepts NULL. */

/* Stores the file of a profile that began at that monotonic second. False if it has to be tried
 * again. */
bool pmu_archive_add(struct pmu_archive *archive, const struct pmu_profile *profile, int64_t second,
                     const struct buffer *file);

/* Deletes what is too old, and merges a span. Returns true if it has just taken the folder over
 * from another exporter. */
bool pmu_archive_tend(struct pmu_archive *archive, struct pmu_instant now);

/* Adds what it has of the profile's range, from the minutes that began before that monotonic
 * second. Returns the number of files that can't be read, -ETIME or -ENOMEM. */
int pmu_archive_read(struct pmu_archive *archive, struct pmu_profile *profile, int64_t before,
                     const struct pmu_filters *filters, struct pmu_detail detail,
                     int64_t deadline_ns);

/* From an event's first minute to the end of its last; {0, 0} without any. */
struct pmu_range pmu_archive_extent(struct pmu_archive *archive, int event);

/* Why nothing is being stored now, or no text. */
struct error pmu_archive_trouble(struct pmu_archive *archive);
