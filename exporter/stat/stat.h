/* The command `stat`: the whole analysis for one program. */
#pragma once

#include "exporter/config.h"

/* Runs the config's command and writes the report. Returns the exit status, unless the command
 * died of a signal. No other thread may have started. */
int stat_run(const struct config *config);
