/* Writes pprof's format, for replies and for stored files. Strings, functions, mappings and
 * locations are written when they are first needed. */
#pragma once

#include "pmu/profile/cache.h"
#include "pmu/report/dictionary.h"

enum { PMU_PPROF_MAX_BYTES = 8 << 20, PMU_PPROF_MAX_LABELS = 19, PMU_PPROF_MAX_LINES = 64 };

struct pmu_pprof {
    int event;
    bool is_stored; /* Names and addresses then lose nothing. See profile_file.h. */
    struct buffer plain, piece;
    struct pmu_cache written;
    uint64_t counts[4];
};

/* One with neither text nor number is left out. */
struct pmu_pprof_label {
    const char *key, *text;
    int64_t number;
};

struct pmu_pprof_sample {
    size_t depth, n_values;
    const struct pmu_location *const *locations; /* They must last until the end. */
    int64_t values[4];
    struct pmu_pprof_label labels[PMU_PPROF_MAX_LABELS];
};

/* The values are a count and a weight. With `has_self`, another such pair comes before them. */
void pmu_pprof_begin(struct pmu_pprof *pprof, int event, bool is_stored, bool has_self,
                     int64_t start_date_ns, int64_t span_ns);

/* False once it is full. */
bool pmu_pprof_add_sample(struct pmu_pprof *pprof, const struct pmu_pprof_sample *sample);

void pmu_pprof_add_comment(struct pmu_pprof *pprof, const char *text);

/* Adds it to `out`, gzipped, and frees it. */
void pmu_pprof_end(struct pmu_pprof *pprof, struct buffer *out);

/* What a value counts for each unit of an event's weight. */
double pmu_pprof_scale(int event);
