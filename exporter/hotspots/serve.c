/* Answers /api/v1/hotspots, its timeline, /api/v1/contention and /debug/pprof/profile. */
#include <malloc.h>
#include <time.h>

#include "exporter/hotspots/contention_format.h"
#include "exporter/hotspots/format.h"
#include "exporter/hotspots/hotspots.h"

enum { LONGEST_CHEAP_SECONDS = 900 };

static int read_request(const struct http_request *request, enum hotspots_route route,
                        struct hotspots_request *wanted, struct error *err)
{
    *wanted = hotspots_default_request(route);
    const char *name, *value;
    int rc = 0;
    for (size_t i = 0; !rc && http_request_parameter(request, i, &name, &value); i++)
        rc = hotspots_request_set(wanted, name, value, err);
    return rc ?: hotspots_request_finish(wanted, err);
}

static bool is_long(struct pmu_range range)
{
    return range.from && (range.until ?: time(NULL)) - range.from > LONGEST_CHEAP_SECONDS;
}

bool hotspots_is_dear(const struct http_request *request, enum hotspots_route route)
{
    struct hotspots_request wanted;
    const struct pmu_query *query = &wanted.query;
    return !read_request(request, route, &wanted, &(struct error){0}) &&
           (query->view == PMU_BY_LINE || query->view == PMU_BY_ADDRESS ||
            query->view == PMU_BY_DATA || query->view == PMU_BY_CACHE_LINE || query->data.count ||
            is_long(query->period.range) || is_long(query->base));
}

static int write_reply(struct hotspots *hotspots, const struct hotspots_request *wanted,
                       struct buffer *body, const char **type, struct error *err)
{
    AUTO(pmu_timeline_free) struct pmu_timeline timeline = {0};
    AUTO(pmu_report_free) struct pmu_report report = {0};
    AUTO(pmu_contention_free) struct pmu_contention contention = {0};
    int rc;
    if (wanted->route == HOTSPOTS_TIMELINE) {
        rc = hotspots_timeline(hotspots, wanted, &timeline, err);
        *type = rc ? NULL : hotspots_format_timeline(&timeline, &wanted->query, body);
    } else if (wanted->route == HOTSPOTS_CONTENTION) {
        rc = hotspots_contention(hotspots, wanted->query, &contention, err);
        *type = rc ? NULL : hotspots_format_contention(&contention, wanted, body);
    } else {
        rc = hotspots_report(hotspots, wanted->query, &report, err);
        *type = rc ? NULL : hotspots_format(&report, wanted, body);
    }
    return rc;
}

void hotspots_serve(struct hotspots *hotspots, struct http_request *request,
                    enum hotspots_route route)
{
    struct hotspots_request wanted;
    struct buffer body = {0};
    const char *type = NULL;
    struct error err;
    int rc = read_request(request, route, &wanted, &err);
    rc = rc ?: write_reply(hotspots, &wanted, &body, &type, &err);
    if (rc == -EINVAL || rc == -ETIME) {
        http_reply_error(request, rc == -ETIME ? 503 : 400, err.remedy[0] ? "%s (%s)" : "%s",
                         err.text, err.remedy);
    } else {
        /* http_reply() takes NULL for a lack of memory. */
        size_t size = body.size;
        struct http_content *content = rc ? NULL : http_content_new(type, buffer_take(&body), size);
        http_reply(request, 200, content);
        http_content_release(content);
    }
    malloc_trim(0); /* A big report would stay resident. */
}
