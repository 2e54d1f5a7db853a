#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "pmu/catalog/model.h"
#include "pmu/catalog/schema.h"
#include "tests/fake/machine.h"
#include "tests/unit/unit.h"

static struct pmu_catalog *catalog;
static struct error err;

static void load_builtin(void)
{
    ck_assert_msg(!pmu_catalog_load(NULL, 0, &catalog, &err), "%s", err.text);
}

static void free_catalog(void)
{
    pmu_catalog_free(catalog);
}

/* A machine of the model's vendor whose PMU lists no aliases. */
static struct pmu_target bare_site(const char *model)
{
    static struct pmu_paths paths;
    static struct pmu_core_device devices[PMU_MAX_CORE_TYPES];
    char dir[200];
    bool is_arm = !strncmp(model, "neoverse", 8) || !strncmp(model, "ampere", 6);
    const char *vendor = !strncmp(model, "zen", 3) ? "AuthenticAMD"
                         : is_arm                  ? "0x41"
                                                   : "GenuineIntel";
    snprintf(dir, sizeof(dir), "%s/%s", scratch_dir(), vendor);
    paths = fake_machine_write(dir, &(struct fake_machine){vendor, 0, 0, 1, 1, 1});
    if (!strcmp(vendor, "GenuineIntel")) /* As Linux 6.12 has it with the extended unit mask. */
        fake_write("config:8-15,40-47", PMU_DEVICE_DIR "/format/umask", paths.sysfs, "cpu");
    ck_assert_int_eq(pmu_core_devices(&paths, devices), 1);
    return (struct pmu_target){&paths, devices};
}

static const char *read_data(const char *name, struct buffer *text)
{
    char path[300];
    snprintf(path, sizeof(path), SOURCE_DIR "/tests/unit/data/%s", name);
    ck_assert_int_eq(file_read_all(path, 1 << 20, text), 0);
    return buffer_text(text);
}

static void check_code(const struct pmu_model *model, const struct pmu_target *target,
                       const struct pmu_event *event, const char *table)
{
    char prefix[200];
    struct pmu_code code;
    if (!strcmp(event->key, "spe")) /* It has no code. test_arm_spe.py checks its filters. */
        return;
    ck_assert_msg(!pmu_encode(target, event->spec, &code, &err), "%s: %s", event->spec, err.text);
    if (!strchr(event->spec, '/')) /* One of the kernel's generic events. */
        return;
    if (!strncmp(event->key, "ibs_", 4)) { /* IbsOpCntCtl, and IbsOpL3MissOnly. */
        ck_assert_uint_eq(code.config[0], 1 << 19 | (strcmp(event->key, "ibs_op") ? 1 << 16 : 0));
        return;
    }
    snprintf(prefix, sizeof(prefix), "\n%s\t%s\t", model->name, event->key);
    char *row = strstr(table, prefix);
    ck_assert_msg(row, "%s's %s isn't in the vendor's table", model->name, event->key);
    row += strlen(prefix);
    size_t length = strlen(event->name);
    /* The vendor's name of a latency event goes on with a threshold. */
    bool is_named =
        !strncmp(row, event->name, length) && (row[length] == '\t' || event->sample_only);
    ck_assert_msg(is_named || strchr(event->name, ' '), "%s is misnamed", event->name);
    uint64_t config = strtoull(strchr(row, '\t'), &row, 16), config1 = strtoull(row, NULL, 16);
    ck_assert_msg(code.config[0] == config && code.config[1] == config1,
                  "%s's %s is %#jx, not %#jx", model->name, event->key, (uintmax_t)code.config[0],
                  (uintmax_t)config);
}

START_TEST(every_event_has_the_vendors_code)
{
    AUTO(buffer_free) struct buffer text = {0};
    const char *table = read_data("vendor-events.tsv", &text), *name;
    int checked = 0;
    for (size_t i = 0; (name = pmu_catalog_name(catalog, i)); i++) {
        struct pmu_target target = bare_site(name);
        struct pmu_model *model;
        ck_assert_msg(!pmu_model_new(catalog, name, NULL, true, &model, &err), "%s", err.text);
        for (int event = 0; event < model->n_events; event++, checked++)
            check_code(model, &target, &model->events[event], table);
        pmu_model_free(model);
    }
    ck_assert_int_gt(checked, 900);
}
END_TEST

/* Takes the next "name=value" of a list. */
static bool next_pair(const char **list, char name[64], char value[32])
{
    int length = 0;
    bool found = sscanf(*list, " %63[^=]=%31s%n", name, value, &length) == 2;
    *list += length;
    return found;
}

static int find_counter(const char *name)
{
    for (int i = COUNTER_RETIRING; i <= COUNTER_CORE_BOUND; i++)
        if (!strcmp(strchr(pmu_counters[i].name, '.') + 1, name))
            return i;
    return pmu_counter_find(name);
}

enum { MOST_EVENTS = 256 };

/* An event that the list lacks is NAN. */
static void read_inputs(const struct pmu_model *model, const char *list, double values[MOST_EVENTS])
{
    char key[64], value[32];
    for (int i = 0; i < model->n_events; i++)
        values[i] = NAN;
    while (next_pair(&list, key, value))
        if (pmu_model_find_event(model, key) >= 0)
            values[pmu_model_find_event(model, key)] = strtod(value, NULL);
    ck_assert_msg(!*list, "%s: \"%s\" is malformed", model->name, list);
}

static void check_case(const char *name, const char *machine, const char *inputs,
                       const char *results)
{
    bool smt = !strcmp(machine, "smt"), guest = !strcmp(machine, "guest");
    struct pmu_target target = guest ? bare_site(name) : (struct pmu_target){0};
    struct pmu_model *model;
    ck_assert_int_eq(pmu_model_new(catalog, name, guest ? &target : NULL, smt, &model, &err), 0);
    double values[MOST_EVENTS];
    char key[64], value[32];
    read_inputs(model, inputs, values);
    ck_assert_msg(*results, "%s (%s): a case without results", name, machine);
    while (next_pair(&results, key, value)) {
        ck_assert_msg(find_counter(key) >= 0, "no counter is called %s", key);
        const struct pmu_formula *formula = model->counters[find_counter(key)].formula;
        double got = formula ? pmu_formula_evaluate(formula, values, 1 + smt) : -1;
        double want = strcmp(value, "none") ? strtod(value, NULL) : -1;
        ck_assert_msg(fabs(got - want) < 0.01, "%s (%s): %s is %g, not %s", name, machine, key, got,
                      value);
    }
    ck_assert_msg(!*results, "%s (%s): \"%s\" was not checked", name, machine, results);
    pmu_model_free(model);
}

START_TEST(every_models_formulas_give_known_results)
{
    AUTO(buffer_free) struct buffer text = {0};
    AUTO(buffer_free) struct buffer tested = {0};
    char *rest = (char *)read_data("formula-cases.tsv", &text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *models = strsep(&line, "\t"), *machine = strsep(&line, "\t"),
             *inputs = strsep(&line, "\t");
        for (char *name;
             line && *machine && *(models ?: "") != '#' && (name = strsep(&models, " "));) {
            check_case(name, machine, inputs, line);
            buffer_printf(&tested, "<%s>", name);
        }
    }
    for (size_t i = 0; pmu_catalog_name(catalog, i); i++) {
        char tag[80];
        snprintf(tag, sizeof(tag), "<%s>", pmu_catalog_name(catalog, i));
        assert_contains(buffer_text(&tested), tag);
    }
}
END_TEST

/* Returns how many percentages it compared. */
static int check_recording(char *line)
{
    const char *run = strsep(&line, "\t"), *name = strsep(&line, "\t");
    int threads = (int)strtol(strsep(&line, "\t"), NULL, 10), compared = 0;
    double whole = strtod(strsep(&line, "\t"), NULL), values[MOST_EVENTS];
    struct pmu_model *model;
    ck_assert_int_eq(pmu_model_new(catalog, name, NULL, threads > 1, &model, &err), 0);
    read_inputs(model, strsep(&line, "\t"), values);
    char key[64], value[32];
    for (const char *rest = strsep(&line, "\t"); next_pair(&rest, key, value); compared++) {
        int counter = pmu_counter_find(key);
        ck_assert_msg(counter >= 0 && model->counters[counter].formula, "%s lacks %s", name, key);
        double got =
            100 * pmu_formula_evaluate(model->counters[counter].formula, values, threads) / whole;
        ck_assert_msg(fabs(got - strtod(value, NULL)) <= 0.6, "%s: %s is %.2f%%, and perf's %s%%",
                      run, key, got, value);
    }
    pmu_model_free(model);
    return compared;
}

START_TEST(counts_recorded_on_real_cpus_give_the_percentages_that_perf_printed)
{
    AUTO(buffer_free) struct buffer text = {0};
    char *rest = (char *)read_data("recorded-counts.tsv", &text);
    int compared = 0;
    for (char *line; (line = strsep(&rest, "\n"));)
        if (*line && *line != '#')
            compared += check_recording(line);
    ck_assert_int_ge(compared, 106);
}
END_TEST

#define INTEL(model, stepping)                                                                     \
    {                                                                                              \
        "GenuineIntel", "", 6, model, stepping                                                     \
    }
#define AMD(family, model)                                                                         \
    {                                                                                              \
        "AuthenticAMD", "", family, model, 0                                                       \
    }
#define ARM(implementer, part, revision)                                                           \
    {                                                                                              \
        implementer, "", -1, part, revision                                                        \
    }

static const struct {
    struct pmu_identity cpu;
    const char *want, *pmu;
} matches[] = {
    {INTEL(0x46, 1), "haswell"},
    {INTEL(0x47, 1), "broadwell"},
    {INTEL(0x56, 3), "broadwell-ep"},
    {INTEL(0xa6, 0), "skylake"},
    {INTEL(0x55, 4), "skylake-sp"},
    {INTEL(0x55, 5), "cascade-lake"},
    {INTEL(0x6c, 1), "ice-lake"},
    {INTEL(0xcf, 2), "emerald-rapids"},
    {INTEL(0xae, 1), "granite-rapids"},
    {INTEL(0xb7, 1), "alder-lake-p", "cpu_core"},
    {INTEL(0xbf, 1), "alder-lake-e", "cpu_atom"},
    {INTEL(0xbe, 0), "alder-lake-e"},
    {INTEL(0x7e, 1), "ice-lake-client"},
    {INTEL(0x8d, 1), "tiger-lake"},
    {INTEL(0xa7, 1), "rocket-lake"},
    {INTEL(0xaa, 1), "meteor-lake-p", "cpu_core"},
    {INTEL(0xb5, 1), "meteor-lake-e", "cpu_atom"},
    {INTEL(0xbd, 1), "lunar-lake-p", "cpu_core"},
    {INTEL(0xbd, 1), "lunar-lake-e", "cpu_atom"},
    {INTEL(0xc6, 1), "arrow-lake-p", "cpu_core"},
    {INTEL(0xc5, 1), "arrow-lake-e", "cpu_atom"},
    {INTEL(0xc5, 1), "arrow-lake-lp", "cpu_lowpower"},
    {INTEL(0xdd, 1), "clearwater-forest"},
    {INTEL(0x97, 1), "intel-generic"}, /* A guest can't tell which type of core it is on. */
    {{"GenuineIntel", "", 19, 0x3c, 0}, "intel-generic"},
    {AMD(0x17, 0x01), "amd-generic"},
    {AMD(0x17, 0x31), "zen2"},
    {AMD(0x17, 0xa0), "zen2"},
    {AMD(0x19, 0x21), "zen3"},
    {AMD(0x19, 0x61), "zen4"},
    {AMD(0x19, 0xa0), "zen4"},
    {AMD(0x1a, 0x44), "zen5"},
    {AMD(0x1a, 0xd7), "zen5"},
    {AMD(0x1a, 0x50), "zen6"},
    {AMD(0x1a, 0xd8), "zen6"},
    {AMD(0x1a, 0xb0), "amd-generic"},
    {ARM("0x41", 0xd40, 0x11), "neoverse-v1"},
    {ARM("0x41", 0xd49, 2), "neoverse-n2-early"},
    {ARM("0x41", 0xd49, 3), "neoverse-n2"},
    {ARM("0x6d", 0xd49, 0), "neoverse-n2-early"},
    {ARM("0x6d", 0xd49, 3), "neoverse-n2"},
    {ARM("0x51", 0x001, 0), "arm-generic"},
    {ARM("0x41", 0xd84, 0), "neoverse-v3"},
    {ARM("0x41", 0xd8e, 0), "neoverse-n3"},
    {ARM("0x41", 0xd03, 0), "arm-generic"},
    {{"HygonGenuine", "", 0x18, 0, 0}, "generic"},
};

START_TEST(each_cpu_gets_its_model)
{
    ck_assert_str_eq(pmu_catalog_match(catalog, &matches[_i].cpu, matches[_i].pmu ?: "cpu"),
                     matches[_i].want);
}
END_TEST

static int load_file(const char *text)
{
    const char *path = scratch_write(text, "mine.json");
    pmu_catalog_free(catalog);
    catalog = NULL;
    return pmu_catalog_load(&path, 1, &catalog, &err);
}

START_TEST(a_file_with_a_bom_and_crlf_amends_a_built_in_model_and_its_heirs)
{
    ck_assert_int_eq(
        load_file("\xef\xbb\xbf\r\n{\"format_version\": 1,\r\n\r\n\"name\": \"haswell\", "
                  "\"extends\": \"haswell\", \"counters\": {\"branches\": null}}\r\n\r\n"),
        0);
    ck_assert_str_eq(pmu_catalog_match(catalog, &matches[0].cpu, "cpu"), "haswell");
    struct pmu_model *model;
    ck_assert_int_eq(pmu_model_new(catalog, "skylake", NULL, false, &model, &err), 0);
    ck_assert_ptr_null(model->counters[COUNTER_BRANCHES].formula);
    ck_assert_ptr_nonnull(model->counters[COUNTER_BRANCH_MISSES].formula);
    pmu_model_free(model);
}
END_TEST

#define FILE_WITH(rest)                                                                            \
    "{\"format_version\": 1, \"name\": \"mine\", \"extends\": \"haswell\", " rest "}"

START_TEST(removing_an_event_takes_away_the_built_in_stall_causes_that_use_it)
{
    ck_assert_msg(!load_file("{\"format_version\": 1, \"name\": \"mine\", \"extends\": "
                             "\"skylake\", \"events\": {\"lfb_hit\": null}, "
                             "\"counters\": {\"fill_buffer_hits\": null}}"),
                  "%s", err.text);
    struct pmu_model *model;
    ck_assert_int_eq(pmu_model_new(catalog, "mine", NULL, false, &model, &err), 0);
    ck_assert_ptr_null(model->counters[COUNTER_STALL_L2].formula);
    ck_assert_ptr_nonnull(model->counters[COUNTER_STALL_L3].formula);
    pmu_model_free(model);
}
END_TEST

static const char *const bad_files[][2] = {
    {"", "line 1, column 1: the file ends too early"},
    {"{\n  \"name\": mine\n}", "line 2, column 11"},
    {"{} {}", "text follows"},
    {"[]", "top level: expected an object"},
    {"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nesting too deep"},
    {"{\"name\": \"mine\"}", "\"format_version\" is missing"},
    {"{\"format_version\": 2, \"new\": 1}", "reads formats up to 1"},
    {"{\"format_version\": 1, \"name\": \"a\", \"extends\": \"haswel\"}",
     "no model is called haswel"},
    {"{\"format_version\": 1, \"name\": \"generic\", \"extends\": \"zen2\"}", "a circle"},
    {"{\"format_version\": 1, \"name\": \"haswell\"}", "it breaks the built-in model"},
    {FILE_WITH("\"event\": {}"), "unknown key \"event\""},
    {FILE_WITH("\"match\": [{\"models\": \"0x3c-\"}]"), "match[0].models: expected numbers"},
    {FILE_WITH("\"events\": {\"e\": {\"spec\": \"cpu/event=/\"}}"), "events.e.spec: event needs a"},
    {FILE_WITH("\"events\": {\"e\": {\"spec\": \"r1\", \"leader\": \"f\"}}"),
     "events.e.leader: no event"},
    {FILE_WITH("\"counters\": {\"cache_hit.l2\": \"cycles\"}"), "counters: unknown counter"},
    {FILE_WITH("\"counters\": {\"cycles\": \"2 * cykles\"}"), "counters.cycles: column 5"},
    {FILE_WITH("\"counters\": {\"stall_cycles.l1\": \"typo\"}"), "stall_cycles.l1: column 1"},
    {FILE_WITH("\"counters\": {\"cycles\": \"0\"}"), "it has no event"},
    {FILE_WITH("\"samplers\": {\"l3_misses\": {\"event\": \"cycles\", \"leader\": \"cycles\", "
               "\"per_second\": 1}}"),
     "its own leader"},
    {FILE_WITH("\"uncore\": {\"links\": [{\"pmu\": \"p\"}]}"), "uncore.links: \"counters\" or"},
    {FILE_WITH("\"uncore\": {\"links\": [{\"pmu\": \"p\", \"groups\": [{\"events\": {}, "
               "\"counters\": {}}]}]}"),
     "from 1 to 8 events"},
    {FILE_WITH("\"uncore\": {\"links\": [{\"pmu\": \"p\", \"groups\": [{\"events\": {\"a\": "
               "\"event=1\"}, \"counters\": {\"link_bytes\": \"b\"}}]}]}"),
     "uncore.links: link_bytes: column 1"},
    {FILE_WITH("\"uncore\": {\"links\": [{\"pmu\": \"p\", \"groups\": [{\"events\": {\"a\": "
               "\"event=1\"}, \"counters\": {\"io_bytes.read\": \"a\"}}]}]}"),
     "can't give io_bytes.read"},
    {FILE_WITH("\"pace\": [null]"), "pace[0]: expected a string"},
};

START_TEST(a_bad_file_gives_file_place_and_cause)
{
    ck_assert_int_eq(load_file(bad_files[_i][0]), -EINVAL);
    assert_contains(err.text, "mine.json: ");
    assert_contains(err.text, bad_files[_i][1]);
}
END_TEST

START_TEST(an_endless_file_is_refused)
{
    struct pmu_catalog *other;
    ck_assert_int_eq(pmu_catalog_load((const char *[]){"/dev/zero"}, 1, &other, &err), -EINVAL);
    assert_contains(err.text, "larger than the limit");
}
END_TEST

START_TEST(each_built_in_model_keeps_to_the_schema_and_is_listed_by_its_name)
{
    struct pmu_catalog *all = NULL;
    ck_assert_int_eq(pmu_catalog_load(NULL, 0, &all, &err), 0);
    for (size_t i = 0; pmu_builtin_models[i]; i++) {
        AUTO(json_release) json_object *document = NULL;
        const char *text = pmu_builtin_models[i];
        ck_assert_msg(!pmu_catalog_parse(text, strlen(text), &document, &err), "%s", err.text);
        ck_assert_str_eq(pmu_catalog_name(all, i), json_text(document, "name"));
        ck_assert(!json_member(document, "match") == !strstr(text, "\"match\":"));
    }
    pmu_catalog_free(all);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, load_builtin, free_catalog);
    tcase_add_test(tests, each_built_in_model_keeps_to_the_schema_and_is_listed_by_its_name);
    tcase_add_test(tests, every_event_has_the_vendors_code);
    tcase_add_test(tests, every_models_formulas_give_known_results);
    tcase_add_test(tests, counts_recorded_on_real_cpus_give_the_percentages_that_perf_printed);
    add_table_test(tests, each_cpu_gets_its_model, matches);
    tcase_add_test(tests, a_file_with_a_bom_and_crlf_amends_a_built_in_model_and_its_heirs);
    tcase_add_test(tests, removing_an_event_takes_away_the_built_in_stall_causes_that_use_it);
    add_table_test(tests, a_bad_file_gives_file_place_and_cause, bad_files);
    tcase_add_test(tests, an_endless_file_is_refused);
}
