/* Opens files whose names and folders other users control. Failures are -errno. */
#pragma once

#include "pmu/base/file.h"

/* Returns an O_PATH descriptor of the regular file at `path`, with the folder `root` as "/".
 * Neither a link nor ".." leads out of it, and no device or FIFO is ever opened. */
int pmu_file_find(int root, const char *path);

/* Opens what pmu_file_find() found, for reading. -ENOEXEC unless it begins like an ELF file. */
int pmu_file_open_elf(int found);
