/* Opens files whose names and folders other users control. Failures are -errno. */
#pragma once

#include <sys/stat.h>

#include "pmu/base/file.h"

/* Returns an O_PATH descriptor of the regular file at `path`, with the folder `root` as "/".
 * Neither a link nor ".." leads out of it, and no device or FIFO is ever opened. */
int pmu_file_find(int root, const char *path);

/* These open what pmu_file_find() found, for reading. */
int pmu_file_open(int found);
int pmu_file_open_elf(int found); /* -ENOEXEC unless it begins like an ELF file. */

/* Returns a copy in memory, which serves wherever `found` does. -ESTALE unless the file still has
 * the size and time of `info` afterwards. */
int pmu_file_copy(int found, const struct stat *info);
