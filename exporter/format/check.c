/* The status for a terminal. It is made from the status's document, so the two say the same. */
#include "exporter/format/format.h"

enum { INDENT = 25 };

static void write_model(json_object *model, struct buffer *out)
{
    int turns = (int)json_number(model, "turns");
    format_wrapped(out, 2, "CPUs %s: %s (%s), catalog %s, SMT %s", json_text(model, "cpus"),
                   json_text(model, "model"), json_text(model, "vendor"),
                   json_text(model, "catalog"), json_number(model, "smt") ? "on" : "off");
    buffer_printf(out, "  Groups of events: %zu", json_length(json_member(model, "groups")));
    buffer_printf(out, turns ? ", in rounds of %d turns.\n" : ".\n", turns);
    if (json_number(model, "backed_counters"))
        format_wrapped(out, 2,
                       "  Only %.0f counters advance at once, so groups are kept to that. A "
                       "hypervisor's host probably holds the others.",
                       json_number(model, "backed_counters"));
    json_foreach (note, json_member(model, "notes"))
        format_wrapped(out, 2, "  %s", json_object_get_string(json_value(note)));
}

static void write_collector(const char *name, json_object *collector, const char **last_message,
                            struct buffer *out)
{
    AUTO(buffer_free) struct buffer line = {0};
    const char *message = json_text(collector, "message"), *remedy = json_text(collector, "remedy");
    json_object *events = json_member(collector, "events");
    bool repeated = message && *last_message && !strcmp(message, *last_message);
    *last_message = message;
    if (message)
        buffer_printf(&line, "%s: %s", json_text(collector, "reason"),
                      repeated ? "as above" : message);
    for (size_t i = 0; !message && i < json_length(events); i++)
        buffer_printf(&line, "%s%s", i ? ", " : "",
                      json_text(json_object_array_get_idx(events, i), "name"));
    format_wrapped(out, INDENT, "%-14s %-*s%s", name, line.size ? 10 : 0,
                   json_text(collector, "state"), buffer_text(&line));
    if (message && !repeated && *remedy)
        format_wrapped(out, INDENT, "%*sRemedy: %s", INDENT, "", remedy);
}

static void write_metric(const char *name, json_object *metric, struct buffer *out)
{
    const char *state = json_text(metric, "state"), *reason = json_text(metric, "reason");
    buffer_puts(out, "\n");
    format_wrapped(out, 4, "Metric %s = %s", name, json_text(metric, "formula"));
    if (!reason) {
        buffer_printf(out, "  %s\n", state);
        return;
    }
    format_wrapped(out, 4, "  %s (%s): %s", state, reason, json_text(metric, "message"));
    if (*json_text(metric, "remedy"))
        format_wrapped(out, 4, "  Remedy: %s", json_text(metric, "remedy"));
}

void format_clock_cause(struct buffer *out, const char *message, const char *remedy)
{
    format_wrapped(out, 2, "Note: " STATUS_BY_THE_CLOCK ": %s.", message);
    format_wrapped(out, 2, "  Remedy: %s.", remedy);
}

void format_check(json_object *status, struct buffer *out)
{
    if (!status)
        buffer_fail(out);
    json_object *models = json_member(status, "models");
    for (size_t i = 0; i < json_length(models); i++)
        write_model(json_object_array_get_idx(models, i), out);
    json_object *pacing = json_member(status, "pacing");
    if (json_text(pacing, "message"))
        format_clock_cause(out, json_text(pacing, "message"), json_text(pacing, "remedy"));
    buffer_printf(out, "The counters need %.0f descriptors.\n\n",
                  json_number(status, "counter_descriptors"));
    const char *last_message = NULL;
    json_foreach (entry, json_member(status, "collectors"))
        write_collector(json_key(entry), json_value(entry), &last_message, out);
    json_foreach (entry, json_member(status, "custom_metrics"))
        write_metric(json_key(entry), json_value(entry), out);
}
