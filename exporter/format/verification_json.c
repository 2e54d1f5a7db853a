#include <math.h>

#include "exporter/config.h"
#include "exporter/format/verification.h"
#include "pmu/base/json_writer.h"

/* A number that is unknown or infinite has no key. A formula that subtracts may be below zero. */
static void put_number(struct buffer *out, const char *key, number_format *format, double value)
{
    if (!isfinite(value))
        return;
    json_begin_member(out, key);
    buffer_puts(out, value < 0 ? "-" : "");
    buffer_number(out, format, fabs(value));
}

static void put_count(struct buffer *out, const char *key, double count)
{
    put_number(out, key, format_total, round(count));
}

static void put_ratio(struct buffer *out, const char *key, double ratio)
{
    put_number(out, key, format_gauge, ratio);
}

static void write_host(const struct pmu_host *host, struct buffer *out)
{
    json_open(out, "host", '{');
    json_put_text(out, "kernel", host->kernel);
    json_put_text(out, "microcode", host->microcode);
    json_put_text(out, "hypervisor", host->hypervisor);
    json_put_text(out, "system", host->system);
    json_put_text(out, "transparent_huge_pages", host->huge_pages);
    json_put_text(out, "nmi_watchdog", host->nmi_watchdog);
    put_count(out, "free_bytes", (double)host->free_bytes);
    json_close(out, '}');
}

static void write_type(const struct pmu_verified_type *type, struct buffer *out)
{
    const struct pmu_identity *identity = &type->core.identity;
    AUTO(buffer_free) struct buffer cpus = {0};
    cpuset_format(&type->core.cpus, &cpus);
    json_open(out, NULL, '{');
    json_put_text(out, "core_type", type->core_type);
    json_put_text(out, "cpus", buffer_text(&cpus));
    json_put_text(out, "catalog", type->catalog);
    json_put_text(out, "vendor", identity->vendor);
    json_put_text(out, "name", identity->name);
    put_count(out, "family", identity->family);
    put_count(out, "model", identity->model);
    put_count(out, "stepping", identity->stepping);
    json_put_flag(out, "smt", type->core.smt);
    json_open(out, "cache_bytes", '[');
    for (size_t level = 1; level < COUNT_OF(type->placement.cache_bytes); level++)
        put_count(out, NULL, (double)type->placement.cache_bytes[level]);
    json_close(out, ']');
    json_close(out, '}');
}

static void write_result(const struct pmu_verification *verification,
                         const struct pmu_result *result, struct buffer *out)
{
    const struct pmu_check *check = result->check;
    struct error why = explain_result(verification, result);
    json_open(out, NULL, '{');
    json_put_text(out, "counter", pmu_check_counter_name(check));
    json_put_text(out, "collector", pmu_collector_name(pmu_check_collector(check)));
    json_put_text(out, "events", result->events);
    json_put_text(out, "core_type", verification->types[result->type].core_type);
    json_put_text(out, "program", pmu_programs[check->program].name);
    json_put_text(out, "unit", pmu_measure_units[check->measure]);
    put_ratio(out, "low", result->low);
    put_ratio(out, "high", result->high);
    json_put_text(out, "source", check->source);
    if (result->caveat)
        json_put_text(out, "caveat", result->caveat->why);
    put_ratio(out, "measured", result->measured);
    json_put_text(out, "result", outcome_name(result->outcome));
    if (result->outcome != PMU_PASS) {
        json_put_text(out, "message", why.text);
        json_put_text(out, "remedy", why.remedy);
    }
    if (result->run)
        put_count(out, "run", (double)(result->run - verification->runs));
    json_close(out, '}');
}

static void write_counts(const struct pmu_run *run, struct buffer *out)
{
    json_open(out, "counters", '{');
    for (int i = 0; i < CPU_COUNTERS; i++)
        put_count(out, pmu_counters[i].name, run->counters[i]);
    for (int i = 0; i < SOCKET_COUNTERS; i++)
        put_number(out, pmu_socket_counters[i].name, format_total, run->socket_counters[i]);
    json_close(out, '}');
    json_open(out, "withheld", '[');
    for (int i = 0; i < CPU_COUNTERS; i++)
        if (run->withheld[i])
            json_put_text(out, NULL, pmu_counters[i].name);
    json_close(out, ']');
    json_open(out, "events", '{');
    array_foreach (event, run->events, run->n_events)
        put_count(out, event->name, event->count);
    json_close(out, '}');
    json_open(out, "coverage", '{');
    for (int i = 0; i < PMU_COLLECTORS; i++)
        put_ratio(out, pmu_collector_name(i), run->coverage[i]);
    json_close(out, '}');
    put_count(out, "latency_samples", run->latency_samples);
    put_ratio(out, "mean_latency_cycles", run->mean_latency);
    if (run->program == PROGRAM_FALSE_SHARING)
        put_count(out, "contention_samples", run->contention_samples);
}

static void write_run(const struct pmu_verification *verification, const struct pmu_run *run,
                      struct buffer *out)
{
    json_open(out, NULL, '{');
    json_put_text(out, "program", pmu_programs[run->program].name);
    json_put_text(out, "core_type", verification->types[run->type].core_type);
    put_count(out, "cpu", run->placement.cpu.id);
    put_ratio(out, "began_seconds", (double)run->began_ns / NS_PER_SECOND);
    if (run->obstacle.text[0]) {
        json_put_text(out, "message", run->obstacle.text);
        json_close(out, '}');
        return;
    }
    if (pmu_programs[run->program].partner)
        put_count(out, "partner_cpu", run->placement.partner_cpu);
    put_count(out, "bytes", (double)run->bytes);
    put_ratio(out, "seconds", run->ns / NS_PER_SECOND);
    put_count(out, "steps", run->steps);
    put_count(out, "tsc_ticks", run->reference_ticks);
    put_ratio(out, "cpu_ratio", run->cpu_share);
    put_ratio(out, "sibling_busy_ratio", run->sibling_share);
    put_ratio(out, "other_busy_cpus", run->other_cpus);
    put_ratio(out, "on_node_ratio", run->share_on_node);
    put_count(out, "turns", run->turns);
    write_counts(run, out);
    json_close(out, '}');
}

void format_verification_json(const struct pmu_verification *verification, json_object *status,
                              struct buffer *out)
{
    json_open(out, NULL, '{');
    json_put_text(out, "version", PMU_EXPORTER_VERSION);
    json_put_text(out, "revision", exporter_revision);
    json_put_flag(out, "passed", pmu_verification_passed(verification));
    put_ratio(out, "seconds", (double)verification->elapsed_ns / NS_PER_SECOND);
    write_host(&verification->host, out);
    json_open(out, "core_types", '[');
    array_foreach (type, verification->types, verification->n_types)
        write_type(type, out);
    json_close(out, ']');
    json_open(out, "checks", '[');
    array_foreach (result, verification->results, verification->n_results)
        write_result(verification, result, out);
    json_close(out, ']');
    json_open(out, "runs", '[');
    array_foreach (run, verification->runs, verification->n_runs)
        write_run(verification, run, out);
    json_close(out, ']');

    const char *text = json_object_to_json_string_ext(status, JSON_C_TO_STRING_NOSLASHESCAPE);
    json_begin_member(out, "status");
    buffer_json_text(out, text ?: "");
    buffer_puts(out, "}\n");
    if (!status || !text)
        buffer_fail(out);
}
