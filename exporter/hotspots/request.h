/* What a client asks of /api/v1/hotspots, of its timeline, of /api/v1/contention, or of
 * /debug/pprof/profile. */
#pragma once

#include "pmu/report/report.h"

enum hotspots_format { HOTSPOTS_JSON, HOTSPOTS_TEXT, HOTSPOTS_FOLDED, HOTSPOTS_PPROF };

enum hotspots_route { HOTSPOTS_REPORT, HOTSPOTS_PROFILE, HOTSPOTS_TIMELINE, HOTSPOTS_CONTENTION };

struct hotspots_request {
    struct pmu_query query;
    enum hotspots_format format;
    int limit; /* 0 if none was given. */
    enum hotspots_route route;
    int step_seconds; /* 0 if none was given. */
    bool has_view, has_seconds, has_measure;
};

struct hotspots_request hotspots_default_request(enum hotspots_route route);

/* Applies one parameter. `value` must outlive the request, which is unusable after a failure. */
int hotspots_request_set(struct hotspots_request *request, const char *name, const char *value,
                         struct error *err);

/* Follows the last parameter, and makes the query fit the format. */
int hotspots_request_finish(struct hotspots_request *request, struct error *err);

/* The names, by enum pmu_view and enum pmu_basis. */
extern const char *const hotspots_views[], *const hotspots_measures[];
