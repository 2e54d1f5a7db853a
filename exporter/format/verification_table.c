#include <math.h>

#include "exporter/format/format.h"
#include "exporter/format/verification.h"

#define ROW "%-7s %-39s %-13s %-12s %8s"
enum { INDENT = 10 };

static void write_row(const struct pmu_result *result, struct buffer *out)
{
    const struct pmu_check *check = result->check;
    char range[32], measured[32] = "-";
    describe_range(result, range, sizeof(range));
    if (!isnan(result->measured))
        snprintf(measured, sizeof(measured), fabs(result->measured) < 1000 ? "%.3f" : "%.2g",
                 result->measured);
    buffer_printf(out, ROW " %s\n", outcome_name(result->outcome), pmu_check_counter_name(check),
                  pmu_programs[check->program].name, range, measured,
                  pmu_measure_units[check->measure]);
}

static void write_reason(const struct error *why, int rows, struct buffer *out)
{
    char label[32] = "Why";
    if (rows > 1)
        snprintf(label, sizeof(label), "Why, for these %d", rows);
    format_wrapped(out, INDENT, "        %s: %s.", label, why->text);
    if (why->remedy[0])
        format_wrapped(out, INDENT, "        Remedy: %s.", why->remedy);
}

static bool is_skipped_alike(const struct pmu_result *a, const struct pmu_result *b)
{
    return a->outcome == PMU_SKIPPED && b->outcome == PMU_SKIPPED && a->type == b->type &&
           !strcmp(a->why.error.text, b->why.error.text);
}

static void write_heading(const struct pmu_verification *verification, int index,
                          struct buffer *out)
{
    const struct pmu_verified_type *type = &verification->types[index];
    struct cpuset used = {0};
    array_foreach (run, verification->runs, verification->n_runs)
        if (run->type == index)
            cpuset_add(&used, run->placement.cpu.id);
    AUTO(buffer_free) struct buffer cpus = {0};
    AUTO(buffer_free) struct buffer where = {0};
    cpuset_format(&type->core.cpus, &cpus);
    if (cpuset_count(&used)) {
        buffer_printf(&where, ". The programs ran on CPU%s ", cpuset_count(&used) > 1 ? "s" : "");
        cpuset_format(&used, &where);
    }
    format_wrapped(out, 2, "CPUs %s: %s (%s), catalog %s%s.", buffer_text(&cpus),
                   type->core.identity.name, type->core.identity.vendor, type->catalog,
                   buffer_text(&where));
}

static void write_type(const struct pmu_verification *verification, int index, struct buffer *out)
{
    write_heading(verification, index, out);
    buffer_printf(out, "\n" ROW "\n", "result", "counter", "program", "expected", "measured");

    const struct pmu_result *last = &verification->results[verification->n_results - 1];
    int rows = 0;
    array_foreach (result, verification->results, verification->n_results) {
        if (result->type != index)
            continue;
        write_row(result, out);
        rows++;
        if (result < last && is_skipped_alike(result, result + 1))
            continue;
        struct error why = explain_result(verification, result);
        if (result->outcome == PMU_FAIL) /* All failures share a remedy, which comes last. */
            why.remedy[0] = '\0';
        if (result->outcome != PMU_PASS)
            write_reason(&why, rows, out);
        rows = 0;
    }
    buffer_puts(out, "\n");
}

static void write_failed_counters(const struct pmu_verification *verification, struct buffer *out)
{
    AUTO(buffer_free) struct buffer names = {0};
    uint32_t collectors = 0;
    array_foreach (result, verification->results, verification->n_results) {
        const char *name = pmu_check_counter_name(result->check);
        bool is_new = result->outcome == PMU_FAIL;
        array_foreach (earlier, verification->results, result - verification->results)
            is_new &=
                earlier->outcome != PMU_FAIL || pmu_check_counter_name(earlier->check) != name;
        if (!is_new)
            continue;
        buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
        collectors |= PMU_BIT(pmu_check_collector(result->check));
    }
    struct error advice;
    advise_on_failure(verification, collectors, &advice);
    format_wrapped(out, 2, "Don't rely on: %s.", buffer_text(&names));
    format_wrapped(out, 2, "Remedy: %s.", advice.remedy);
}

void format_verification_table(const struct pmu_verification *verification, struct buffer *out)
{
    const int *outcomes = verification->outcomes;
    for (int i = 0; i < verification->n_types; i++)
        write_type(verification, i, out);
    buffer_printf(out, "%d passed, %d failed and %d were skipped, in %.1f s.\n", outcomes[PMU_PASS],
                  outcomes[PMU_FAIL], outcomes[PMU_SKIPPED],
                  (double)verification->elapsed_ns / NS_PER_SECOND);
    if (outcomes[PMU_FAIL])
        write_failed_counters(verification, out);
    else if (!outcomes[PMU_PASS])
        buffer_puts(out, "No hardware counter could be checked.\n");
}
