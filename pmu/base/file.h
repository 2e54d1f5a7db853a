#pragma once

#include "pmu/base/buffer.h"

struct pmu_paths {
    const char *sysfs, *procfs; /* Where the kernel's file systems are mounted. */
    const char *container_logs; /* The kubelet's links; may be NULL. */
};

/* These open with close-on-exec. They return -errno, or NULL with errno set. */
int file_open(int flags, const char *path_format, ...) PRINTF(2, 3);
FILE *file_open_stream(const char *path_format, ...) PRINTF(1, 2);

/* Closes *fd unless it is negative, and sets it to -1. */
void file_close(int *fd);

/* Reads a short file, such as those of sysfs, without its trailing white space. Returns 0 or
 * -errno, and leaves `text` empty on failure. */
int file_read_text(char *text, size_t size, const char *path_format, ...) PRINTF(3, 4);

/* The integer in a short file, or `fallback`. */
long file_read_number(long fallback, const char *path_format, ...) PRINTF(2, 3);

/* Callers take a file that can't be read for one that isn't there. That is wrong when descriptors
 * or memory ran out, so such failures are remembered for each thread: whoever draws conclusions
 * from many files calls file_take_trouble() before and after. It returns the latest -errno, or 0.
 */
int file_take_trouble(void);
int file_note_failure(int code); /* Returns -code. */

enum { FILE_READ_SIZE = 4096 }; /* The room that file_read_all() makes before each read. */

enum { FILE_PATIENCE_SECONDS = 2 }; /* For the writer of a pipe. */

/* Appends a whole file. Returns 0 or -errno: -EFBIG as soon as it passes `limit` bytes, -ETIMEDOUT
 * for a pipe that stays open, and -EPIPE for one that has been read already. */
int file_read_all(const char *path, size_t limit, struct buffer *out);
int file_read_rest(int fd, size_t limit, struct buffer *out); /* Of an open file. */

/* Moves a descriptor out of its owner. An error in its place becomes -1. */
static inline int file_take(int *fd)
{
    int taken = *fd < 0 ? -1 : *fd;
    *fd = -1;
    return taken;
}
