#include "exporter/routes.h"

#include "exporter/format/format.h"
#include "exporter/page/page.h"

/* /metrics negotiates the first three. */
enum format { PROMETHEUS, OPENMETRICS, JSON, SUMMARY };

static const char *const content_types[] = {
    [PROMETHEUS] = "text/plain; version=0.0.4; charset=utf-8",
    [OPENMETRICS] = "application/openmetrics-text; version=1.0.0; charset=utf-8",
    [JSON] = "application/json",
    [SUMMARY] = "text/plain; charset=utf-8",
};
static snapshot_format *const formats[] = {
    [PROMETHEUS] = format_prometheus,
    [OPENMETRICS] = format_openmetrics,
    [JSON] = format_json,
    [SUMMARY] = format_summary,
};

/* Prometheus's formats are large, and can't be narrowed to some CPUs or nodes. */
static bool is_scrape(enum format format)
{
    return format == PROMETHEUS || format == OPENMETRICS;
}

struct query {
    struct view view;
    struct cpuset cpus, nodes;
    bool has_exclude;
    uint32_t excluded;
};

static int parse_collector(const struct config *config, const char *name, uint32_t *chosen,
                           struct error *err)
{
    int collector = pmu_collector_find(name);
    if (collector < 0)
        return unknown_collector(name, err);
    if (!(config->collectors & PMU_BIT(collector))) {
        error_set(err, EINVAL, NULL, "the collector %s is off", name);
        error_remedy(err, collector == PMU_CUSTOM ? "give an --event" : "give --collector.%s",
                     name);
        return -EINVAL;
    }
    *chosen |= PMU_BIT(collector);
    return 0;
}

/* As in node_exporter, a name that is off or unknown excludes nothing, so that one scrape config
 * fits hosts with different flags and releases. */
static void parse_excluded(const char *name, struct query *query)
{
    int collector = pmu_collector_find(name);
    query->has_exclude = true;
    if (collector >= 0)
        query->excluded |= PMU_BIT(collector);
}

static int parse_places(const char *text, const struct cpuset *known, const char *kind,
                        struct cpuset *chosen, struct error *err)
{
    struct cpuset named;
    int rc = cpuset_parse(text, &named, err);
    if (rc < 0)
        return rc;
    if (cpuset_next(&named, -1) < 0)
        return error_set(err, EINVAL, "write a list such as 0-3,8", "the list is empty");
    cpuset_unite(chosen, &named);
    cpuset_subtract(&named, known);
    if (cpuset_next(&named, -1) < 0)
        return 0;
    AUTO(buffer_free) struct buffer list = {0};
    cpuset_format(known, &list);
    error_set(err, EINVAL, NULL, "%s %d isn't measured", kind, cpuset_next(&named, -1));
    error_remedy(err, "choose from %s", buffer_text(&list));
    return -EINVAL;
}

static int parse_place(const struct snapshot *snapshot, enum format format, bool is_cpu,
                       const char *value, struct query *query, struct error *err)
{
    if (is_cpu && snapshot->config->hide_cpu_activity)
        return error_set(err, EINVAL, "choose with node=", "--hide-cpu-activity leaves CPUs out");
    if (is_cpu && format == JSON && snapshot->config->by_node)
        return error_set(err, EINVAL, "choose with node=", "--granularity=node leaves CPUs out");
    struct cpuset known = {0}, *chosen = is_cpu ? &query->cpus : &query->nodes;
    scopes_foreach (scope, snapshot, is_cpu ? SCOPE_CPU : SCOPE_NODE)
        cpuset_add(&known, scope->id);
    const struct cpuset **choice = is_cpu ? &query->view.cpus : &query->view.nodes;
    *choice = chosen;
    return parse_places(value, &known, is_cpu ? "CPU" : "node", chosen, err);
}

static int parse_query(const struct http_request *request, const struct snapshot *snapshot,
                       enum format format, struct query *query, struct error *err)
{
    *query = (struct query){0};
    const char *name, *value;
    for (size_t i = 0; http_request_parameter(request, i, &name, &value); i++) {
        int rc = 0;
        if (!strcmp(name, "collect[]"))
            rc = parse_collector(snapshot->config, value, &query->view.collectors, err);
        else if (!strcmp(name, "exclude[]"))
            parse_excluded(value, query);
        else if (!is_scrape(format) && (!strcmp(name, "cpu") || !strcmp(name, "node")))
            rc = parse_place(snapshot, format, *name == 'c', value, query, err);
        else
            rc = error_set(err, EINVAL,
                           !is_scrape(format) ? "use cpu, node, collect[] or exclude[]"
                                              : "use collect[] or exclude[]",
                           "unknown parameter");
        if (rc < 0)
            return error_prefix(err, rc, "%.60s", name);
    }
    if (query->view.collectors && query->has_exclude)
        return error_set(err, EINVAL, "use one of them",
                         "collect[] and exclude[] can't be combined");
    if (!query->view.collectors)
        query->view.collectors = snapshot->config->collectors & ~query->excluded;
    return 0;
}

void routes_forget_bodies(struct routes *routes)
{
    while (routes->n_bodies)
        http_content_release(routes->bodies[--routes->n_bodies].content);
}

static struct http_content *render(struct routes *routes, const struct snapshot *snapshot,
                                   enum format format, const struct view *view)
{
    struct buffer out = {0};
    if (is_scrape(format))
        buffer_grow(&out, routes->size_hint);
    formats[format](snapshot, view, &out);
    size_t size = out.size;
    if (is_scrape(format))
        routes->size_hint = size + size / 16 + 512;
    return http_content_new(content_types[format], buffer_take(&out), size);
}

static void reply_with(struct routes *routes, struct http_request *request,
                       const struct snapshot *snapshot, enum format format, const struct view *view)
{
    if (routes->serial != snapshot->serial)
        routes_forget_bodies(routes);
    routes->serial = snapshot->serial;
    bool shared = !view->cpus && !view->nodes;
    for (size_t i = 0; shared && i < routes->n_bodies; i++) {
        const struct cached_body *body = &routes->bodies[i];
        if (body->format == (int)format && body->collectors == view->collectors) {
            http_reply(request, 200, body->content);
            return;
        }
    }
    struct http_content *content = render(routes, snapshot, format, view);
    http_reply(request, 200, content);
    /* The last places are kept for whole snapshots, which odd choices must not crowd out. */
    size_t room =
        CACHED_BODIES - (view->collectors == routes->config->collectors ? 0 : COUNT_OF(formats));
    if (shared && content && routes->n_bodies < room)
        routes->bodies[routes->n_bodies++] =
            (struct cached_body){format, view->collectors, content};
    else
        http_content_release(content);
}

static void serve_snapshot(struct routes *routes, struct http_request *request, enum format format)
{
    AUTO(snapshot_cleanup) struct snapshot *snapshot = publisher_snapshot(routes->publisher);
    struct query query;
    struct error err;
    if (!snapshot)
        http_reply_error(request, 503, "the first snapshot isn't ready; try again in a second");
    else if (parse_query(request, snapshot, format, &query, &err) < 0)
        http_reply_error(request, 400, "%s (%s)", err.text, err.remedy);
    else
        reply_with(routes, request, snapshot, format, &query.view);
}

static void serve_metrics(void *routes, struct http_request *request)
{
    serve_snapshot(routes, request, http_negotiate(request, content_types, SUMMARY));
}

static void serve_json(void *routes, struct http_request *request)
{
    serve_snapshot(routes, request, JSON);
}

static void serve_summary(void *routes, struct http_request *request)
{
    serve_snapshot(routes, request, SUMMARY);
}

static void reply_text(struct http_request *request, enum format format, const char *text)
{
    struct http_content *content =
        http_content_new(content_types[format], strdup(text), strlen(text));
    http_reply(request, 200, content);
    http_content_release(content);
}

static void serve_status(void *context, struct http_request *request)
{
    struct status *status = publisher_status(((struct routes *)context)->publisher);
    reply_text(request, JSON, status->json);
    status_release(status);
}

static void serve_profile(void *context, struct http_request *request, enum hotspots_route route)
{
    struct hotspots *hotspots = publisher_hotspots(((struct routes *)context)->publisher);
    if (hotspots)
        hotspots_serve(hotspots, request, route);
    else
        http_reply_error(request, 404, "the hotspots collector is off; give --collector.hotspots");
}

static void serve_hotspots(void *context, struct http_request *request)
{
    serve_profile(context, request, HOTSPOTS_REPORT);
}

static void serve_pprof(void *context, struct http_request *request)
{
    serve_profile(context, request, HOTSPOTS_PROFILE);
}

static void serve_timeline(void *context, struct http_request *request)
{
    serve_profile(context, request, HOTSPOTS_TIMELINE);
}

static void serve_contention(void *context, struct http_request *request)
{
    serve_profile(context, request, HOTSPOTS_CONTENTION);
}

static bool is_dear_report(void *context, const struct http_request *request)
{
    (void)context;
    return hotspots_is_dear(request, HOTSPOTS_REPORT);
}

static bool is_dear_pprof(void *context, const struct http_request *request)
{
    (void)context;
    return hotspots_is_dear(request, HOTSPOTS_PROFILE);
}

static bool is_dear_timeline(void *context, const struct http_request *request)
{
    (void)context;
    return hotspots_is_dear(request, HOTSPOTS_TIMELINE);
}

static bool is_dear_contention(void *context, const struct http_request *request)
{
    (void)context;
    return hotspots_is_dear(request, HOTSPOTS_CONTENTION);
}

static void serve_healthy(void *context, struct http_request *request)
{
    if (publisher_has_stalled(((struct routes *)context)->publisher))
        http_reply_error(request, 503, "the collector has stalled");
    else
        reply_text(request, SUMMARY, "healthy\n");
}

static void serve_ready(void *context, struct http_request *request)
{
    AUTO(snapshot_cleanup)
    struct snapshot *snapshot = publisher_snapshot(((struct routes *)context)->publisher);
    if (snapshot)
        reply_text(request, SUMMARY, "ready\n");
    else
        http_reply_error(request, 503, "the first snapshot isn't ready");
}

static const struct http_route fixed_routes[] = {
    {"/api/v1/metrics", serve_json},
    {"/summary", serve_summary},
    {"/api/v1/status", serve_status},
    {"/api/v1/hotspots", serve_hotspots, .slow = true, is_dear_report},
    {"/-/healthy", serve_healthy},
    {"/-/ready", serve_ready},
};

/* The metrics may take the path of one of these. */
static const struct http_route optional_routes[] = {
    {"/debug/pprof/profile", serve_pprof, .slow = true, is_dear_pprof},
    {"/api/v1/hotspots/timeline", serve_timeline, .slow = true, is_dear_timeline},
    {"/api/v1/contention", serve_contention, .slow = true, is_dear_contention},
    {"/", page_serve},
    {"/page.css", page_serve_style},
    {"/page.js", page_serve_script},
    {"/page.svg", page_serve_icon},
};

bool routes_reserve(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(fixed_routes); i++)
        if (!strcmp(path, fixed_routes[i].path))
            return true;
    return false;
}

void routes_init(struct routes *routes, const struct config *config, struct publisher *publisher)
{
    _Static_assert(COUNT_OF(fixed_routes) + COUNT_OF(optional_routes) < MAX_ROUTES,
                   "no room for the metrics' route");
    *routes = (struct routes){config, publisher, {{config->telemetry_path, serve_metrics}}, 1};
    array_foreach (route, fixed_routes, COUNT_OF(fixed_routes))
        routes->table[routes->count++] = *route;
    array_foreach (route, optional_routes, COUNT_OF(optional_routes))
        if (strcmp(route->path, config->telemetry_path) != 0)
            routes->table[routes->count++] = *route;
}
