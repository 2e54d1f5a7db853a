#include "exporter/hotspots/format.h"
#include "exporter/stat/report.h"
#include "pmu/base/json_writer.h"

enum { MOST_ROWS = 10, MOST_BASELINE_BYTES = 4 << 20 };

static void visit_below(json_object *object, const char *prefix, stat_figure_visitor *visit,
                        void *context)
{
    json_foreach (entry, json_object_is_type(object, json_type_object) ? object : NULL) {
        char name[512];
        snprintf(name, sizeof(name), "%s%s%s", prefix, *prefix ? "." : "", json_key(entry));
        json_object *value = json_value(entry);
        if (json_object_is_type(value, json_type_int) ||
            json_object_is_type(value, json_type_double))
            visit(context, name, json_object_get_double(value));
        visit_below(value, name, visit, context);
    }
}

void stat_visit_figures(json_object *section, stat_figure_visitor *visit, void *context)
{
    visit_below(section, "", visit, context);
}

static void put_error(struct buffer *out, const char *name, double error)
{
    if (isfinite(error))
        json_put_number(out, name, format_gauge, error);
}

static double error_of_mean(const struct pmu_mean *sum)
{
    return sum->all.runs > 1 ? sqrt(pmu_mean_variance(sum)) / pmu_mean_value(sum).delta : NAN;
}

/* A ratio has that of its collector's noisiest rate. */
static void write_errors(const struct snapshot *snapshot, const struct stat_runs *runs,
                         struct buffer *out)
{
    const struct scope *scope = snapshot->scopes[SCOPE_HOST];
    json_open(out, "errors", '{');
    put_error(out, "elapsed_seconds", error_of_mean(&runs->elapsed));
    put_error(out, "cpu_seconds", error_of_mean(&runs->cpu));
    for (const struct member *member = snapshot->members; member->family; member++) {
        enum family_kind kind = member->family->kind;
        if ((kind != CPU_COUNTER && kind != GAUGE) ||
            isnan(scope_values(scope, kind)[member->index]))
            continue;
        char name[512];
        snprintf(name, sizeof(name), "%s%s%s", member->family->key, member->label ? "." : "",
                 member->label ?: "");
        put_error(out, name,
                  kind == CPU_COUNTER ? pmu_meter_error(runs->meter, member->index)
                                      : scope->errors[member->collector]);
    }
    json_close(out, '}');
}

static void write_collectors(const struct snapshot *snapshot, struct buffer *out)
{
    json_open(out, "collectors", '{');
    for (int i = 0; i < PMU_COLLECTORS; i++) {
        const struct pmu_health *health = &snapshot->status->health[i];
        if (!(snapshot->config->collectors & PMU_BIT(i)))
            continue;
        json_open(out, pmu_collector_name(i), '{');
        json_put_flag(out, "up", health->up);
        if (health->problem.reason) {
            json_put_text(out, "reason", pmu_reason_name(health->problem.reason));
            json_put_text(out, "message", health->problem.error.text);
            json_put_text(out, "remedy", health->problem.error.remedy);
        }
        json_close(out, '}');
    }
    json_close(out, '}');
}

static void write_hotspots(struct hotspots *hotspots, const char *key, enum pmu_view view,
                           struct buffer *out)
{
    struct hotspots_request request = hotspots_default_request(HOTSPOTS_REPORT);
    request.query.view = view;
    request.query.period.seconds = PMU_STORE_SECONDS;
    request.limit = MOST_ROWS;
    AUTO(pmu_report_free) struct pmu_report report = {0};
    AUTO(buffer_free) struct buffer text = {0};
    struct error err;
    if (hotspots_report(hotspots, request.query, &report, &err) < 0) {
        log_error(LOG_LEVEL_WARN, "no hotspots", &err);
        return;
    }
    hotspots_format(&report, &request, &text);
    json_begin_member(out, key);
    buffer_add(out, buffer_text(&text), text.size);
}

json_object *stat_document(const struct snapshot *snapshot, const struct stat_runs *runs,
                           struct hotspots *hotspots)
{
    AUTO(buffer_free) struct buffer out = {0};
    json_open(&out, NULL, '{');
    json_open(&out, "command", '[');
    for (char *const *word = snapshot->config->program; *word; word++)
        json_put_text(&out, NULL, *word);
    json_close(&out, ']');
    json_put_text(&out, "model", snapshot->status->models->identity.name);
    json_put_count(&out, "runs", runs->elapsed.all.runs);
    json_put_count(&out, "exit_status", runs->exit_status);
    json_put_flag(&out, "user_mode_only", pmu_meter_is_user_mode(runs->meter));
    json_put_number(&out, "elapsed_seconds", format_gauge, pmu_mean_value(&runs->elapsed).delta);
    json_put_number(&out, "cpu_seconds", format_gauge, pmu_mean_value(&runs->cpu).delta);
    format_json_figures(snapshot, &out);
    write_errors(snapshot, runs, &out);
    write_collectors(snapshot, &out);
    if (hotspots) {
        write_hotspots(hotspots, "functions", PMU_BY_FUNCTION, &out);
        write_hotspots(hotspots, "lines", PMU_BY_LINE, &out);
    }
    json_close(&out, '}');
    return json_tokener_parse(buffer_text(&out));
}

int stat_read_baseline(const char *path, json_object **out, struct error *err)
{
    static const char remedy[] = "make one with stat --format=json --output=FILE";
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    AUTO(buffer_free) struct buffer file = {0};
    int rc = file_read_all(path, MOST_BASELINE_BYTES, &file);
    if (rc < 0)
        return error_system(err, -rc, remedy, "--baseline=%.200s", path);
    const char *text = buffer_text(&file);
    text += strncmp(text, byte_order_mark, strlen(byte_order_mark)) ? 0 : strlen(byte_order_mark);
    AUTO(json_release) json_object *document = json_tokener_parse(text);
    if (!json_object_is_type(json_member(document, "counters"), json_type_object) ||
        json_number(document, "elapsed_seconds") <= 0)
        return error_set(err, EINVAL, remedy, "--baseline=%.200s: it is no JSON report of stat",
                         path);
    json_object_object_del(document, "baseline");
    *out = json_object_get(document);
    return 0;
}
