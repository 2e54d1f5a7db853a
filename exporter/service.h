/* The long-running command: the collector's loop, signals and the HTTP server. */
#pragma once

#include "exporter/publisher.h"

enum { EXIT_USAGE = 2 };

/* Blocks the signals that the service waits for. Call it before any thread starts. */
void service_block_signals(void);

/* Checks the --web flags and the web config without listening. */
int service_check_web(const struct config *config, struct error *err);

/* Serves until SIGTERM or SIGINT, and returns the exit status. */
int service_run(const struct config *config, struct publisher *publisher);
