/* Source lines and inlined functions, from DWARF. Start from {0} and open `file`. */
#pragma once

#include "pmu/symbols/protocol.h"
#include "pmu/symbols/split_unit.h"
#include "pmu/symbols/symbolizer.h"

struct source_lines {
    struct dwarf_file file;
    bool has_units;
    struct buffer units, unit_ranges;
    const struct unit *last_unit;
    const struct unit *skeleton; /* The unit whose split file was asked for, */
    struct split_unit split;     /* and that file, if it was found. */
};

/* Fills in the function at `address` and those inlined there, outermost first, and returns their
 * number. Names are mangled, and last until the next lookup in any file. Fastest with ascending
 * addresses. */
size_t source_lines_find(struct source_lines *lines, uint64_t address,
                         struct pmu_source_line levels[HELPER_MAX_LEVELS]);

/* Leaves the name and the folder as they are unless the unit at `address` has a split file. */
void source_lines_want_split_file(struct source_lines *lines, uint64_t address, const char **folder,
                                  const char **name);
bool source_lines_attach_split_file(struct source_lines *lines, int fd); /* Takes `fd`. */
bool source_lines_needs_split_file(struct source_lines *lines, uint64_t address);
void source_lines_close_split_file(struct source_lines *lines);

/* Makes the unit with that number readable, and gives its first entry. False past the last. */
bool source_lines_open_unit(struct source_lines *lines, size_t number, Dwarf_Die *entry);

void source_lines_free(struct source_lines *lines);
