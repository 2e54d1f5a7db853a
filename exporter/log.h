/* One line per message on standard error, as logfmt or JSON. Safe from any thread, and never
 * blocks: lines that standard error doesn't take are dropped and counted. */
#pragma once

#include "pmu/base/error.h"

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR, LOG_LEVELS };

extern const char *const log_level_names[LOG_LEVELS];

/* Call before other threads start. */
void log_configure(enum log_level least, bool json);

/* Starts the thread that writes; lines wait until then. */
int log_start(struct error *err);

/* Waits briefly for the lines to be written. Call it before exit, even without log_start(). */
void log_flush(void);

/* For whoever typed the command, so not in the log's format. */
void log_usage_error(const struct error *err);

void log_message(enum log_level level, const char *format, ...) PRINTF(2, 3);

/* Logs "CONTEXT: text", with the remedy as a field of its own. */
void log_error(enum log_level level, const char *context, const struct error *err);
