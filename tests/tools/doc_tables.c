/* usage: doc_tables NAME
 * Prints one of the tables of docs/ from the code's own; scripts/docs puts them in place. */
#include <stdio.h>
#include <stdlib.h>

#include "exporter/metrics/families.h"
#include "pmu/catalog/model.h"

static void print_cell(const char *text)
{
    for (; *text; text++)
        printf(*text == '|' ? "\\%c" : "%c", *text);
}

static void print_flags(void)
{
    puts("| Flag | Default | |\n|---|---|---|");
    for (const struct flag *flag = config_flags; flag->name; flag++) {
        printf("| `--%s%s", flag->name, flag->value ? "=" : "");
        print_cell(flag->value ?: "");
        printf("` | %s | ", flag->fallback ?: "");
        print_cell(flag->help);
        puts(" |");
    }
}

static void print_families(const struct family *family)
{
    puts("| Family | Collector | Own label | |\n|---|---|---|---|");
    for (; family->key; family++) {
        bool coverage = family->like < 0;
        printf(family->kind == GAUGE ? "| `%s` | %s | " : "| `pmu_%s_total` | %s | ", family->key,
               coverage ? "each" : pmu_collector_name(member_collector(family, 0)));
        if (family->label)
            printf("`%s`%s", family->label, coverage || !family->count ? "" : ":");
        for (int i = 0; family->label && !coverage && i < family->count; i++)
            printf(" `%s`", member_label(family, i, NULL));
        printf(" | %s |\n", family->help);
    }
}

static void print_special(void)
{
    puts("| Family | Type | Labels | |\n|---|---|---|---|");
    for (int i = 0; i < SPECIAL_FAMILIES; i++) {
        const struct special *family = &special_families[i];
        printf("| `%s` | %s | %s | %s |\n", family->name, family->type, family->labels,
               family->help);
    }
}

static void print_cpu_support(const struct pmu_model *model, const struct family *family)
{
    int counted = 0;
    for (int i = 0; i < family->count; i++)
        counted += model->counters[family->first + i].formula != NULL;
    fputs(counted == family->count ? " yes" : counted ? "" : " -", stdout);
    for (int i = 0; counted < family->count && i < family->count; i++)
        if (model->counters[family->first + i].formula)
            printf(" %s", member_label(family, i, NULL));
}

static bool varies_by_cpu(const struct family *family)
{
    return member_collector(family, 0) < PMU_SOFTWARE && family->first != COUNTER_CYCLES &&
           family->first != COUNTER_INSTRUCTIONS;
}

/* Two tables, because one would be too wide to read. */
static bool is_in_table(const struct family *family, bool memory)
{
    enum pmu_collector collector = member_collector(family, 0);
    return varies_by_cpu(family) && memory == (collector >= PMU_CACHE && collector <= PMU_TLB);
}

static void print_support_header(bool memory)
{
    int columns = memory ? 1 : 3;
    printf("| Catalog |");
    for (const struct family *family = cpu_counter_families; family->key; family++)
        if (is_in_table(family, memory) && ++columns)
            printf(" %s |", family->key);
    puts(memory ? "" : " load_latency_cycles | memory_bytes |");
    while (columns--)
        printf("|---");
    puts("|");
}

static void print_support(const struct pmu_model *model, bool memory)
{
    printf("| %s |", model->name);
    for (const struct family *family = cpu_counter_families; family->key; family++) {
        if (is_in_table(family, memory)) {
            print_cpu_support(model, family);
            printf(" |");
        }
    }
    const struct pmu_model_sampler *latency = &model->samplers[PMU_LOAD_LATENCY];
    json_object *choices = json_member(json_member(model->document, "uncore"), "bandwidth");
    if (!memory)
        printf(" %s | %s |",
               latency->event < 0 ? "-"
               : latency->ibs     ? "IBS"
                                  : "PEBS",
               choices ? json_text(json_object_array_get_idx(choices, 0), "pmu") : "-");
    puts("");
}

static void print_model(const struct pmu_model *model)
{
    static const char *const keys[] = {"vendor", "family", "models", "steppings", "pmu"};
    printf("| %s | %s |", model->name, json_text(model->document, "title"));
    json_object *rules = json_member(model->document, "match");
    for (size_t i = 0; i < json_length(rules); i++)
        for (size_t key = 0; key < COUNT_OF(keys); key++) {
            const char *value = json_text(json_object_array_get_idx(rules, i), keys[key]);
            if (value)
                printf("%s %s%s`%s`", i && !key ? ";" : "", key ? keys[key] : "", key ? " " : "",
                       value);
        }
    printf(" |");
    json_foreach (note, json_member(model->document, "notes"))
        printf(" %s", json_object_get_string(json_value(note)));
    puts(" |");
}

static int print_catalogs(const char *table)
{
    struct pmu_catalog *catalog;
    struct pmu_model *model;
    struct error err;
    bool models = !strcmp(table, "models"), memory = !strcmp(table, "memory-support");
    if ((!models && !memory && strcmp(table, "pipeline-support") != 0) ||
        pmu_catalog_load(NULL, 0, &catalog, &err) < 0)
        return EXIT_FAILURE;
    if (models)
        puts("| Catalog | CPUs | Chosen for | Caveats and errata |\n|---|---|---|---|");
    else
        print_support_header(memory);
    for (size_t i = 0; pmu_catalog_name(catalog, i); i++) {
        if (pmu_model_new(catalog, pmu_catalog_name(catalog, i), NULL, false, &model, &err) < 0)
            return EXIT_FAILURE;
        if (models)
            print_model(model);
        else
            print_support(model, memory);
        pmu_model_free(model);
    }
    pmu_catalog_free(catalog);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const char *table = argc > 1 ? argv[1] : "";
    if (!strcmp(table, "flags"))
        print_flags();
    else if (!strcmp(table, "cpu-counters"))
        print_families(cpu_counter_families);
    else if (!strcmp(table, "socket-counters"))
        print_families(socket_counter_families);
    else if (!strcmp(table, "gauges"))
        print_families(gauge_families);
    else if (!strcmp(table, "other-families"))
        print_special();
    else
        return print_catalogs(table);
    return EXIT_SUCCESS;
}
