/* What a client asks of /api/v1/hotspots. */
#pragma once

#include "pmu/profile/report.h"

enum hotspots_format { HOTSPOTS_JSON, HOTSPOTS_TEXT, HOTSPOTS_FOLDED, HOTSPOTS_PPROF };

struct hotspots_request {
    struct pmu_query query;
    enum hotspots_format format;
    int limit; /* 0 if none was given. */
    bool has_view;
};

struct hotspots_request hotspots_default_request(void);

/* Applies one parameter. `value` must outlive the request, which is unusable after a failure. */
int hotspots_request_set(struct hotspots_request *request, const char *name, const char *value,
                         struct error *err);

/* Follows the last parameter, and makes the query fit the format. */
int hotspots_request_finish(struct hotspots_request *request, struct error *err);

extern const char *const hotspots_views[]; /* The names, by enum pmu_view. */
