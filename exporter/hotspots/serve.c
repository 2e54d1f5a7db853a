/* Answers /api/v1/hotspots and /debug/pprof/profile. */
#include <malloc.h>

#include "exporter/hotspots/format.h"
#include "exporter/hotspots/hotspots.h"

void hotspots_serve(struct hotspots *hotspots, struct http_request *request, bool is_pprof)
{
    struct hotspots_request wanted = hotspots_default_request();
    if (is_pprof)
        wanted.format = HOTSPOTS_PPROF;
    const struct pmu_report *report = NULL;
    const char *name, *value;
    struct error err;
    int rc = 0;
    for (size_t i = 0; !rc && http_request_parameter(request, i, &name, &value); i++)
        rc = hotspots_request_set(&wanted, name, value, &err);
    rc = rc ?: hotspots_request_finish(&wanted, &err);
    rc = rc ?: hotspots_begin_report(hotspots, wanted.query, &report, &err);
    if (rc == -EINVAL) {
        http_reply_error(request, 400, err.remedy[0] ? "%s (%s)" : "%s", err.text, err.remedy);
        return;
    }

    struct http_content *content = NULL; /* http_reply() takes NULL for a lack of memory. */
    if (!rc) {
        struct buffer body = {0};
        const char *type = hotspots_format(report, &wanted, &body);
        size_t size = body.size;
        content = http_content_new(type, buffer_take(&body), size);
        hotspots_end_report(hotspots);
    }
    http_reply(request, 200, content);
    http_content_release(content);
    malloc_trim(0); /* A big report would stay resident. */
}
