/* The command `verify`. */
#pragma once

#include "exporter/config.h"

/* Runs the checks and appends the report in the config's format. If they can't be run at all,
 * *is_usage says whether a flag or file is to blame. */
int verify_run(const struct config *config, struct buffer *report, bool *passed, bool *is_usage,
               struct error *err);
