/* An event is a name, a list of terms, or both. The name gives a code, whose fields the terms and
 * then the modifiers replace. */
#include "pmu/events/encode.h"

#include <ctype.h>
#include <stdlib.h>

#include "pmu/base/parse.h"
#include "pmu/events/generic.h"
#include "pmu/events/libpfm.h"
#include "pmu/events/spec.h"
#include "pmu/events/terms.h"

struct encoder {
    const struct pmu_target *target;
    const struct pmu_vocabulary *vocabulary; /* NULL for a catalog's events. */
    struct error *err;
};

/* Other tools' names for events that we know under another, in any letter case. */
static const char *const synonyms[][2] = {
    /* LIKWID's */
    {"INSTR_RETIRED_ANY", "instructions"},
    {"CPU_CLK_UNHALTED_CORE", "cycles"},
    {"CPU_CLK_UNHALTED_REF", "ref-cycles"},
    {"CPU_CLOCK_UNHALTED_THREAD_P", "cycles"},
    {"CPU_CLOCKS_UNHALTED", "cycles"},
    {"RETIRED_INSTRUCTIONS", "instructions"},
    {"RETIRED_BRANCH_INSTR", "branches"},
    {"RETIRED_MISP_BRANCH_INSTR", "branch-misses"},
    {"ACTUAL_CPU_CLOCK", "msr/aperf/"},
    {"MAX_CPU_CLOCK", "msr/mperf/"},
    {"GENERIC_EVENT", "cpu/config=0/"},
    /* Those of libpfm4's table ix86arch */
    {"UNHALTED_CORE_CYCLES", "cycles"},
    {"UNHALTED_REFERENCE_CYCLES", "ref-cycles"},
    {"INSTRUCTION_RETIRED", "instructions"},
    {"LLC_REFERENCES", "cache-references"},
    {"LLC_MISSES", "cache-misses"},
    {"BRANCH_INSTRUCTIONS_RETIRED", "branches"},
    {"MISPREDICTED_BRANCH_RETIRED", "branch-misses"},
};

int pmu_no_core_pmu(struct error *err)
{
    return error_set(err, ENODEV,
                     "in a virtual machine, enable the virtual PMU or choose an instance type "
                     "that has one; otherwise use a kernel that knows this CPU",
                     "the kernel offers no hardware counters on this machine");
}

static int encode_on_core(const struct pmu_target *target, const char *terms, struct pmu_code *code,
                          struct error *err)
{
    code->on_core = true;
    if (!target->device)
        return pmu_no_core_pmu(err);
    return pmu_terms_encode(target->paths, target->device->name, terms, code, err);
}

/* Makes the type that of the target's PMU, and leaves the config alone. */
static int set_core_type(const struct pmu_target *target, struct pmu_code *code, struct error *err)
{
    return encode_on_core(target, "config2=0", code, err);
}

static bool has_pmu(const struct pmu_target *target, const char *pmu)
{
    return file_read_number(-1, PMU_DEVICE_DIR "/type", target->paths->sysfs, pmu) >= 0;
}

/* perf also takes a name without its number, as in armv8_pmuv3. */
static bool is_core_pmu(const struct pmu_target *target, const char *pmu)
{
    if (!strcmp(pmu, "cpu") || !strcmp(pmu, "default_core"))
        return true;
    if (!target->device || !starts_with(target->device->name, pmu))
        return false;
    const char *rest = target->device->name + strlen(pmu);
    return !*rest || (*rest == '_' && parse_unsigned(rest + 1, UINT64_MAX, &(uint64_t){0}));
}

static int refuse_uncore(const char *name, struct error *err)
{
    return error_set(err, EINVAL, "the collectors bandwidth and energy count by socket",
                     "%s counts for several CPUs at once, so it has no value per CPU", name);
}

/* Fails for a PMU that doesn't count for this type of core, a CPU at a time. */
static int check_other_pmu(const struct pmu_target *target, const char *pmu, struct error *err)
{
    const char *sysfs = target->paths->sysfs;
    char text[16];
    if (!file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/cpus", sysfs, pmu))
        return error_set(err, EOPNOTSUPP, NULL, "%s belongs to another type of core", pmu);
    /* perf writes uncore_imc for uncore_imc_0 and all its like. */
    if (!file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/cpumask", sysfs, pmu) ||
        !file_read_text(text, sizeof(text), PMU_DEVICE_DIR "_0/cpumask", sysfs, pmu))
        return refuse_uncore(pmu, err);
    return 0;
}

static int encode_terms(const struct pmu_target *target, const char *pmu, const char *terms,
                        struct pmu_code *code, struct error *err)
{
    if (is_core_pmu(target, pmu))
        return encode_on_core(target, terms, code, err);
    int rc = pmu_terms_encode(target->paths, pmu, terms, code, err);
    if (rc == -EOPNOTSUPP && starts_with(pmu, "cpu_") && !has_pmu(target, pmu))
        error_remedy(err, "only hybrid CPUs have it; write cpu/ for any type of core");
    /* A term that a socket's PMU lacks is no error on another machine. */
    struct error why;
    int fits = check_other_pmu(target, pmu, &why);
    if (fits == -EOPNOTSUPP || (fits && (!rc || !has_pmu(target, pmu)))) {
        *err = why;
        return fits;
    }
    return rc;
}

/* ---- Names ---- */

static int finish_generic(const struct pmu_target *target, struct pmu_code *code, struct error *err)
{
    struct pmu_code core = {0};
    int rc = code->on_core ? set_core_type(target, &core, err) : 0;
    if (!rc && code->on_core && target->device->hybrid)
        code->config[0] |= (uint64_t)core.type << PMU_TYPE_SHIFT;
    return rc;
}

static bool parse_raw(const char *name, struct pmu_code *code)
{
    if (name[0] != 'r')
        return false;
    const char *digits = name + (strncmp(name, "r0x", 3) ? 1 : 3);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (!length || length > 16 || digits[length])
        return false;
    code->config[0] = strtoull(digits, NULL, 16);
    return true;
}

/* Returns 0, -ESRCH if there is no such tracepoint, or why tracefs can't say. */
static int encode_tracepoint(const struct pmu_target *target, const char *name,
                             struct pmu_code *code, struct error *err)
{
    static const char *const mounts[] = {"kernel/tracing", "kernel/debug/tracing"};
    const char *colon = strchr(name, ':'), *sysfs = target->paths->sysfs;
    if (!colon || strchr(name, '.') || strchr(colon + 1, ':') || *name < 'a')
        return -ESRCH;
    int failure = ENOENT;
    for (size_t i = 0; i < COUNT_OF(mounts); i++) {
        char text[32];
        int rc = file_read_text(text, sizeof(text), "%s/%s/events/%.*s/%s/id", sysfs, mounts[i],
                                (int)(colon - name), name, colon + 1);
        *code = (struct pmu_code){PERF_TYPE_TRACEPOINT};
        if (parse_unsigned(text, UINT64_MAX, &code->config[0]))
            return 0;
        if (!file_read_text(text, sizeof(text), "%s/%s/events/header_page", sysfs, mounts[i]))
            return -ESRCH;
        if (rc == -EACCES)
            failure = EACCES;
    }
    return error_system(err, failure,
                        "mount -t tracefs tracefs /sys/kernel/tracing, readable for this user",
                        "cannot look up tracepoints in %s/%s", sysfs, mounts[0]);
}

static int ask_vocabulary(const struct encoder *encoder, const struct pmu_spec *spec, bool loosely,
                          struct pmu_code *code)
{
    const struct pmu_vocabulary *vocabulary = encoder->vocabulary;
    if (!vocabulary)
        return -ESRCH;
    return vocabulary->encode(vocabulary->context, spec, loosely, code, encoder->err);
}

static void copy_lower_case(char to[PMU_SPEC_SIZE], const char *name)
{
    while ((*to++ = (char)tolower((unsigned char)*name++)))
        ;
}

/* Every name that needs neither libpfm4 nor tracefs. */
static int encode_plain_name(const struct encoder *encoder, const struct pmu_spec *spec,
                             struct pmu_code *code)
{
    const struct pmu_target *target = encoder->target;
    int rc = ask_vocabulary(encoder, spec, false, code);
    if (rc != -ESRCH)
        return rc;
    if (pmu_generic_encode(spec->name, code))
        return finish_generic(target, code, encoder->err);
    if (parse_raw(spec->name, code))
        return set_core_type(target, code, encoder->err);
    char lower[PMU_SPEC_SIZE];
    copy_lower_case(lower, spec->name);
    const char *alias = pmu_target_lists(target, spec->name) ? spec->name : lower;
    if (pmu_target_lists(target, alias) && !strchr(alias, '.')) /* Not its .scale or .unit. */
        return encode_on_core(target, alias, code, encoder->err);
    return ask_vocabulary(encoder, spec, true, code);
}

static int encode_by_libpfm(const struct encoder *encoder, const char *name, struct pmu_code *code)
{
    const struct pmu_target *target = encoder->target;
    if (!target->libpfm_table)
        return error_set(encoder->err, ESRCH, NULL, "unknown event");
    return pmu_libpfm_encode(target->libpfm_table, name, code, encoder->err)
               ?: set_core_type(target, code, encoder->err);
}

struct alias_search {
    const struct encoder *encoder;
    char alias[PMU_SPEC_SIZE];
    struct pmu_code *code;
    int rc;
};

static int encode_if_listed(void *context, const char *pmu)
{
    struct alias_search *search = context;
    const struct pmu_target *target = search->encoder->target;
    char text[16];
    if (strchr(search->alias, '.') ||
        file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/events/%s", target->paths->sysfs, pmu,
                       search->alias))
        return 0;
    search->rc = encode_terms(target, pmu, search->alias, search->code, search->encoder->err);
    return 1;
}

/* Synonyms, libpfm4's names with "_" before the unit mask, and other PMUs' events, such as tsc.
 * Leaves the error alone if it returns -ESRCH. */
static int encode_other_spelling(const struct encoder *encoder, const char *name,
                                 struct pmu_code *code)
{
    const struct pmu_target *target = encoder->target;
    *code = (struct pmu_code){0};
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (!strcasecmp(name, synonyms[i][0]))
            return pmu_encode(target, synonyms[i][1], code, encoder->err);
    char listed[PMU_SPEC_SIZE];
    if (target->libpfm_table && pmu_libpfm_find(target->libpfm_table, name, listed, sizeof(listed)))
        return encode_by_libpfm(encoder, listed, code);
    struct alias_search search = {encoder, .code = code, .rc = -ESRCH};
    copy_lower_case(search.alias, name);
    pmu_devices_visit(target->paths, "*", encode_if_listed, &search);
    return search.rc;
}

/* A name is unknown even if only tracefs is in the way. */
static int encode_name(const struct encoder *encoder, const struct pmu_spec *spec,
                       struct pmu_code *code)
{
    *code = (struct pmu_code){0};
    int rc = encode_plain_name(encoder, spec, code);
    if (rc != -ESRCH)
        return rc;
    if (!encode_tracepoint(encoder->target, spec->name, code, encoder->err))
        return 0;

    /* VTune's _PS is the same event, sampled precisely. */
    size_t length = strlen(spec->name);
    if (encoder->vocabulary && length > 3 && !strcasecmp(spec->name + length - 3, "_PS")) {
        struct pmu_spec shorter = *spec;
        shorter.name[length - 3] = '\0';
        return encode_name(encoder, &shorter, code);
    }
    rc = encode_by_libpfm(encoder, spec->name, code);
    if (rc != -ESRCH && rc != -ELIBACC)
        return rc;
    int other = encode_other_spelling(encoder, spec->name, code);
    return other == -ESRCH ? rc : other;
}

/* Haswell's L2_LINES_IN:S has a unit mask, and a tracepoint may be called anything. */
static bool is_mask(const void *context, const char *event, const char *word)
{
    const struct encoder *encoder = context;
    const char *table = encoder->target->libpfm_table;
    struct pmu_spec spec = {0};
    struct pmu_code code = {0};
    snprintf(spec.name, sizeof(spec.name), "%s:%s", event, word);
    if (ask_vocabulary(encoder, &spec, false, &code) != -ESRCH ||
        !encode_tracepoint(encoder->target, spec.name, &code, encoder->err))
        return true;
    struct pmu_spec alone = {0};
    snprintf(alone.name, sizeof(alone.name), "%s", event);
    if (!table || encode_plain_name(encoder, &alone, &code) != -ESRCH)
        return false; /* Without loading libpfm4. */
    return pmu_libpfm_find(table, spec.name, alone.name, sizeof(alone.name));
}

/* ---- Unknown names ---- */

static void suggest(const struct encoder *encoder, const char *name)
{
    const struct pmu_target *target = encoder->target;
    if (!encoder->vocabulary)
        return;
    struct nearest nearest = {name};
    encoder->vocabulary->offer_names(encoder->vocabulary->context, &nearest);
    pmu_generic_offer_names(&nearest);
    if (target->libpfm_table)
        pmu_libpfm_offer_names(target->libpfm_table, &nearest);
    FILE *tracepoints = strchr(name, ':') ? file_open_stream("%s/kernel/tracing/available_events",
                                                             target->paths->sysfs)
                                          : NULL;
    for (char each[256]; tracepoints && fscanf(tracepoints, "%255s", each) == 1;)
        nearest_offer(&nearest, each);
    if (tracepoints)
        fclose(tracepoints);
    nearest_suggest(&nearest, encoder->err);
}

/* If the name is known without its last words, the first of those is what is wrong. */
static int blame_word(const struct encoder *encoder, const struct pmu_spec *spec)
{
    struct pmu_spec shorter = *spec;
    struct pmu_code code;
    for (char *colon; (colon = strrchr(shorter.name, ':'));) {
        *colon = '\0';
        int rc = encode_name(encoder, &shorter, &code);
        if (rc && rc != -ENODEV)
            continue;
        bool lacks_mask = !strpbrk(shorter.name, ".:") && !strchr(colon + 1, '=') &&
                          encode_plain_name(encoder, &shorter, &code) == -ESRCH;
        error_set(encoder->err, EINVAL, pmu_known_modifiers,
                  "%s has no modifier or unit mask \"%.40s\"", shorter.name, colon + 1);
        if (lacks_mask)
            suggest(encoder, spec->name);
        return -EINVAL;
    }
    return 0;
}

/* `rc` and the error are those of encode_name(). */
static int explain_unknown(const struct encoder *encoder, const struct pmu_spec *spec, int rc)
{
    static const char *const perfs_own[] = {"duration_time", "user_time", "system_time"};
    struct error *err = encoder->err, unknown = *err;
    if (parse_choice(spec->name, perfs_own, COUNT_OF(perfs_own)) >= 0)
        return error_set(err, EINVAL, "count cpu-clock; a formula's operands are per second anyway",
                         "%s is kept by perf itself, and is no event of the kernel's", spec->name);
    if (!strncasecmp(spec->name, "UNC_", strlen("UNC_")))
        return refuse_uncore(spec->name, err);
    if (blame_word(encoder, spec) < 0)
        return -EINVAL;
    int traced = encode_tracepoint(encoder->target, spec->name, &(struct pmu_code){0}, err);
    if (traced < 0 && traced != -ESRCH)
        return traced;
    *err = unknown;
    if (rc == -ESRCH) {
        error_remedy(err, "see `perf list`, or give its code as in cpu/event=0xd1,umask=0x01/");
        suggest(encoder, spec->name);
    }
    return rc;
}

/* ---- Fields ---- */

static bool is_generic(const struct pmu_code *code)
{
    return code->type == PERF_TYPE_HARDWARE || code->type == PERF_TYPE_HW_CACHE;
}

/* A generic event has no fields, but sysfs may give the code that it stands for. */
static int expose_fields(const struct pmu_target *target, const char *what, struct pmu_code *code,
                         struct error *err)
{
    if (!code->on_core)
        return error_set(err, EINVAL, "leave it out", "\"%.60s\" is only for the core's events",
                         what);
    if (!is_generic(code))
        return 0;
    const char *name;
    for (size_t i = 0; (name = pmu_generic_name(code, i)); i++) {
        if (!pmu_target_lists(target, name))
            continue;
        code->config[0] = 0;
        return encode_on_core(target, name, code, err);
    }
    return error_set(err, EINVAL, "give the vendor's name for the event, or its code",
                     "\"%.60s\" needs the event's code, which only the kernel knows", what);
}

static int set_field(const struct pmu_target *target, enum pmu_modifier field,
                     const struct pmu_choice *choice, struct pmu_code *code, struct error *err)
{
    /* libpfm4 prints every modifier, and one that is off needs no field. */
    bool is_off = !choice->value && field >= MODIFIER_CMASK;
    if (is_off && (!code->on_core || is_generic(code)))
        return 0;
    int rc = expose_fields(target, choice->word, code, err);
    if (rc < 0)
        return rc;
    /* Intel numbers its fixed counters as unit masks of the event 0. */
    bool is_fixed =
        code->config[0] > 0xff && code->config[0] <= 0xffff && !(code->config[0] & 0xff);
    if (is_fixed && !is_off && field >= MODIFIER_CMASK && field <= MODIFIER_EQUAL)
        return error_set(err, EINVAL, "use the event's form for a general counter",
                         "a fixed counter can't take the modifier \"%s\"", choice->word);
    char term[64];
    snprintf(term, sizeof(term), "%s=%ju", pmu_field_term(field), (uintmax_t)choice->value);
    rc = encode_on_core(target, term, code, err);
    if (rc == -EOPNOTSUPP && is_off)
        return 0;
    return rc < 0 ? error_prefix(err, rc, "the modifier \"%s\"", choice->word) : 0;
}

/* libpfm4's edge detection needs a counter mask on Intel. Without one, perf's e may be meant. */
static int settle_lone_e(const struct encoder *encoder, struct pmu_spec *spec,
                         const struct pmu_code *code)
{
    struct pmu_choice *settings = spec->modifiers.settings;
    struct pmu_code other = {0};
    if (!spec->modifiers.has_lone_e || *settings[MODIFIER_EDGE].word)
        return 0;
    if (!settings[MODIFIER_CMASK].value) {
        if (!code->on_core || is_generic(code) || parse_raw(spec->name, &other))
            return 0;
        char name[PMU_SPEC_SIZE + 2];
        snprintf(name, sizeof(name), "%s:e", spec->name);
        if (encode_by_libpfm(encoder, name, &other) < 0)
            return error_set(encoder->err, EINVAL, "write e1 for the first, or leave it out",
                             "the modifier \"e\" is edge detection to libpfm4, and sole use of "
                             "the PMU to perf");
    }
    settings[MODIFIER_EDGE] = (struct pmu_choice){"e", 1};
    return 0;
}

/* ---- The whole ---- */

static int check_table(const struct pmu_target *target, const char *table, struct error *err)
{
    static const char *const for_any_cpu[] = {"", "perf", "perf_raw", "perf_event", "ix86arch"};
    for (size_t i = 0; i < COUNT_OF(for_any_cpu); i++)
        if (!strcasecmp(table, for_any_cpu[i]))
            return 0;
    if (target->libpfm_table && !strcasecmp(table, target->libpfm_table))
        return 0;
    return error_set(err, EINVAL, "leave the prefix out",
                     "the prefix %.40s:: isn't this CPU's libpfm4 table, which is %s", table,
                     target->libpfm_table ?: "none");
}

/* perf has a name among the terms, as in cpu/cycles/, or before them, as in cycles/period=9/. */
static void find_name(const struct pmu_target *target, struct pmu_spec *spec)
{
    const char *pmu = spec->pmu;
    if (is_core_pmu(target, pmu)) {
        if (!target->device)
            return;
        pmu = target->device->name;
    }
    if (has_pmu(target, pmu)) {
        pmu_terms_take_name(target->paths, pmu, spec->terms, spec->name);
    } else {
        memcpy(spec->name, spec->pmu, sizeof(spec->name));
        *spec->pmu = '\0';
    }
}

/* Says what is wrong with a spec that has slashes, if its name is no event of its PMU. */
static int refuse_as_terms(const struct encoder *encoder, const char *pmu, const char *name)
{
    if (!*pmu)
        return encode_terms(encoder->target, name, "config=0", &(struct pmu_code){0}, encoder->err)
                   ?: -EOPNOTSUPP;
    error_set(encoder->err, EOPNOTSUPP, NULL, "the PMU %s has no term or event \"%s\"", pmu, name);
    error_remedy(encoder->err, "see `perf list`, and format/ in " PMU_DEVICE_DIR,
                 encoder->target->paths->sysfs, pmu);
    return -EOPNOTSUPP;
}

static bool belongs_to(const struct pmu_target *target, const char *pmu,
                       const struct pmu_code *code)
{
    if (is_core_pmu(target, pmu))
        return code->on_core;
    return file_read_number(-1, PMU_DEVICE_DIR "/type", target->paths->sysfs, pmu) == code->type;
}

static int encode_named(const struct encoder *encoder, struct pmu_spec *spec, bool has_slashes,
                        struct pmu_code *code)
{
    const struct pmu_target *target = encoder->target;
    struct error *err = encoder->err;
    const char *pmu = spec->pmu;
    int rc =
        pmu_spec_split_name(spec, is_mask, encoder, err) ?: check_table(target, spec->table, err);
    if (!rc && *pmu && !is_core_pmu(target, pmu))
        rc = check_other_pmu(target, pmu, err);
    if (rc < 0)
        return rc;

    rc = encode_name(encoder, spec, code);
    bool is_unknown = rc == -ESRCH || rc == -ELIBACC;
    if (is_unknown && !has_slashes)
        return explain_unknown(encoder, spec, rc);
    if (is_unknown && blame_word(encoder, spec) < 0)
        return -EINVAL;
    if (is_unknown || (!rc && *pmu && !belongs_to(target, pmu, code))) {
        rc = refuse_as_terms(encoder, pmu, spec->name);
        if (is_unknown && *pmu)
            suggest(encoder, spec->name);
    }
    if (!rc && !pmu_terms_are_ignored(spec->terms))
        rc = expose_fields(target, spec->terms, code, err)
                 ?: encode_on_core(target, spec->terms, code, err);
    return rc ?: settle_lone_e(encoder, spec, code);
}

int pmu_encode_with(const struct pmu_target *target, const struct pmu_vocabulary *vocabulary,
                    const char *text, struct pmu_code *out, struct error *err)
{
    struct pmu_spec spec;
    int rc = pmu_spec_split(text, &spec, err);
    if (rc < 0)
        return rc;
    bool has_slashes = !*spec.name;
    if (has_slashes && vocabulary)
        find_name(target, &spec);

    struct pmu_code code = {0};
    /* SPE has a cpumask like a socket's PMU, but serves each CPU. Only a catalog can use it. */
    bool is_spe = !vocabulary && starts_with(spec.pmu, "arm_spe_");
    if (*spec.name)
        rc = encode_named(&(struct encoder){target, vocabulary, err}, &spec, has_slashes, &code);
    else if (is_spe)
        rc = pmu_terms_encode(target->paths, spec.pmu, spec.terms, &code, err);
    else
        rc = pmu_modifiers_check(&spec.modifiers, err)
                 ?: pmu_terms_check(spec.terms, err)
                        ?: encode_terms(target, spec.pmu, spec.terms, &code, err);
    const struct pmu_choice *settings = spec.modifiers.settings;
    for (enum pmu_modifier field = PMU_FIRST_FIELD; !rc && field < PMU_MODIFIERS; field++)
        rc = *settings[field].word ? set_field(target, field, &settings[field], &code, err) : 0;
    if (rc < 0)
        return rc;
    pmu_modifiers_set_modes(&spec.modifiers, &code);
    *out = code;
    return 0;
}

int pmu_encode(const struct pmu_target *target, const char *spec, struct pmu_code *out,
               struct error *err)
{
    return pmu_encode_with(target, NULL, spec, out, err);
}

bool pmu_target_lists(const struct pmu_target *target, const char *alias)
{
    char text[16];
    return target->device && !file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/events/%s",
                                             target->paths->sysfs, target->device->name, alias);
}

bool pmu_code_equal(const struct pmu_code *a, const struct pmu_code *b)
{
    return a->type == b->type && !memcmp(a->config, b->config, sizeof(a->config)) &&
           a->exclude_user == b->exclude_user && a->exclude_kernel == b->exclude_kernel;
}

struct perf_event_attr pmu_code_attr(const struct pmu_code *code)
{
    return (struct perf_event_attr){
        .type = code->type,
        .config = code->config[0],
        .config1 = code->config[1],
        .config2 = code->config[2],
        .exclude_user = code->exclude_user,
        .exclude_kernel = code->exclude_kernel,
    };
}
