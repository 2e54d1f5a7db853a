/* Term lists such as "event=0xd1,umask=0x01,inv", read against a PMU's folder in sysfs. */
#pragma once

#include "pmu/events/encode.h"

/* Sets the type and ORs the terms into the config. A term may be one of the PMU's event aliases.
 * Errors are those of pmu_encode(). */
int pmu_terms_encode(const struct pmu_paths *paths, const char *pmu, const char *terms,
                     struct pmu_code *code, struct error *err);

/* Checks the syntax alone. */
int pmu_terms_check(const char *terms, struct error *err);

/* Finds the value of perf's term name=, without its quotes. Returns its length, or 0 for none. */
size_t pmu_terms_name(const char *terms, const char **name);
