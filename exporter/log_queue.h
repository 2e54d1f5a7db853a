/* Takes finished lines to standard error without ever making the caller wait for its reader. */
#pragma once

#include "pmu/base/buffer.h"
#include "pmu/base/error.h"

/* Appends the line that says how many lines were dropped. */
typedef void log_drop_report(unsigned long count, struct buffer *line);

/* Starts the thread that writes. Lines that were added earlier have waited for it. */
int log_queue_start(log_drop_report *report, struct error *err);

/* Copies a line that ends with a newline, or counts it as dropped. Some room is kept for
 * errors. Safe from any thread. */
void log_queue_add(const struct buffer *line, bool is_error);

/* Waits until every line is written, for at most two seconds. */
void log_queue_flush(void);
