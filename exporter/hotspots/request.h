/* What a client asks of /api/v1/hotspots. */
#pragma once

#include "pmu/profile/report.h"

enum hotspots_format { HOTSPOTS_JSON, HOTSPOTS_TEXT, HOTSPOTS_FOLDED };

struct hotspots_request {
    struct pmu_query query;
    enum hotspots_format format;
    int limit; /* 0 if none was given. */
};

struct hotspots_request hotspots_default_request(void);

/* Applies one parameter. `value` must outlive the request. */
int hotspots_request_set(struct hotspots_request *request, const char *name, const char *value,
                         struct error *err);

const char *hotspots_view_name(enum pmu_view view);
