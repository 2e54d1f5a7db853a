/* Term lists such as "event=0xd1,umask=0x01,inv", read against a PMU's folder in sysfs. */
#pragma once

#include "pmu/events/encode.h"

/* Sets the type and ORs the terms into the config. A term may be one of the PMU's event aliases.
 * Errors are those of pmu_encode(). */
int pmu_terms_encode(const struct pmu_paths *paths, const char *pmu, const char *terms,
                     struct pmu_code *code, struct error *err);

/* Checks the syntax alone. */
int pmu_terms_check(const char *terms, struct error *err);

/* Whether none of them changes what is counted. */
bool pmu_terms_are_ignored(const char *terms);

bool pmu_terms_have(const char *terms, const char *name);

/* Unless the terms or sysfs say which event is meant, moves the first term that is no field of the
 * PMU into `name`, which has as much room as `terms`. */
void pmu_terms_take_name(const struct pmu_paths *paths, const char *pmu, char *terms, char *name);

/* Finds the value of perf's term name=, without its quotes. Returns its length, or 0 for none. */
size_t pmu_terms_name(const char *terms, const char **name);

enum { PMU_TERM_TEXT_SIZE = 256 };

/* Start from {0}. */
struct pmu_term_cache {
    size_t count;
    struct pmu_term_file {
        const char *folder;
        char pmu[32], name[32], text[32];
    } files[24];
};

/* Until this is called with NULL, the thread reads each PMU's type and formats only once. */
void pmu_terms_use_cache(struct pmu_term_cache *chosen);
