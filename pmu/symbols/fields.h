/* The fields of global variables, from DWARF. Start from {0}. */
#pragma once

#include "pmu/symbols/source_lines.h"

struct fields {
    struct buffer variables; /* As ranges of one byte, with their entries. */
    size_t n_units;          /* Those that have been indexed. */
};

/* Appends the way to the byte at `offset` of the variable at `address`, such as ".hits" or
 * "[].lock.owner"; nothing if that leads to no field. Units are indexed until the variable is found
 * or the deadline has passed. */
void fields_find(struct fields *fields, struct source_lines *source, uint64_t address,
                 uint64_t offset, int64_t deadline_ns, struct buffer *out);

void fields_free(struct fields *fields);
