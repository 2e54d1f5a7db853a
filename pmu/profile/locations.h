/* The names of the frames in some stacks. Start from {0}. */
#pragma once

#include "pmu/profile/profiler.h"

enum { PMU_MAX_NOTES = 8 };

struct pmu_location {
    const char *module;
    const char *function, *file; /* NULL if unknown. */
    const struct pmu_location *inlined_into;
    /* As objdump shows it, or the offset in a module that can't be read. In the kernel it counts
     * from the function, so that nothing betrays where code lies in memory. */
    uint64_t address;
    unsigned line;
    bool has_address, in_kernel;
    const char *build_id; /* In hexadecimal; NULL if it is unknown or wasn't looked up. */
};

/* Adds the function's name as it is; or the module's, with the offset if that is wanted. */
void pmu_location_add_name(struct buffer *out, const struct pmu_location *location,
                           bool with_offset);

struct pmu_locations {
    size_t n_notes;
    const char *notes[PMU_MAX_NOTES]; /* Why names are missing, and the remedy. */

    size_t count;
    struct pmu_frame *frames;  /* Sorted. */
    uint64_t *offsets;         /* The frames' offsets alone, as the symbolizer takes them. */
    struct pmu_location *list; /* One for each frame. */
    void *texts, *callers;     /* Trees, so that each is kept once. */
    size_t kept_bytes;
};

/* Names every frame, as far as the deadline and memory allow. Returns 0 or -ENOMEM. */
int pmu_locations_name(struct pmu_locations *locations, const struct pmu_stacks *stacks, bool lines,
                       int64_t deadline_ns, struct pmu_profiler *profiler,
                       struct pmu_symbolizer *symbolizer);

/* The frame must be one of the stacks'. */
const struct pmu_location *pmu_locations_find(const struct pmu_locations *locations,
                                              const struct pmu_frame *frame);

/* The offset in its file of a location that pmu_locations_find() gave. 0 in the kernel. */
uint64_t pmu_locations_offset(const struct pmu_locations *locations,
                              const struct pmu_location *location);

/* A copy that lasts as long as the locations. NULL if the text is empty or there is no room. */
const char *pmu_locations_keep_text(struct pmu_locations *locations, const char *text);

/* Adds a note, unless there are too many already or it is among them. */
void pmu_locations_note(struct pmu_locations *locations, const char *format, ...) PRINTF(2, 3);

void pmu_locations_free(struct pmu_locations *locations);
