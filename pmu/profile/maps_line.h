/* Reads /proc/PID/maps. */
#pragma once

#include <sys/types.h>

#include "pmu/base/macros.h"

/* A line is "55d0c8a00000-55d0c8a21000 r-xp 00002000 fe:01 1234    /usr/bin/render". Start from
 * {0}, and free `text`. */
struct maps_line {
    char *text;
    size_t capacity;
    uint64_t start, end, offset, inode;
    dev_t device;
    bool is_code, is_writable, is_shared;
    const char *path;
};

/* At the end of the file, and for a malformed line, it gives an empty range. */
bool maps_line_read(FILE *file, struct maps_line *line);
