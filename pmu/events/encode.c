#include "pmu/events/encode.h"

#include <stdlib.h>

#include "pmu/base/parse.h"
#include "pmu/events/generic.h"
#include "pmu/events/libpfm.h"
#include "pmu/events/terms.h"

enum { SPEC_SIZE = 256 };

/* The parts of an event as it was written. */
struct parts {
    char name[SPEC_SIZE]; /* The PMU's, if there are terms. */
    const char *terms;
    const char *modes; /* "u", "k", both or neither */
};

static bool is_modes(const char *text)
{
    return strlen(text) <= 2 && !text[strspn(text, "uk")];
}

static int split(const char *spec, struct parts *parts, struct error *err)
{
    *parts = (struct parts){.modes = ""};
    if (!*spec || strlen(spec) >= SPEC_SIZE)
        return error_set(err, EINVAL, NULL, "an event takes 1 to %d characters", SPEC_SIZE - 1);
    memcpy(parts->name, spec, strlen(spec));

    char *open = strchr(parts->name, '/'), *close = strrchr(parts->name, '/');
    if (!open) {
        char *colon = strrchr(parts->name, ':');
        if (colon && colon[1] && is_modes(colon + 1)) {
            *colon = '\0';
            parts->modes = colon + 1;
        }
        return 0;
    }
    if (open == close || open == parts->name || parts->name[0] == '.' || !is_modes(close + 1))
        return error_set(err, EINVAL, "write it as in cpu/event=0xd1,umask=0x01/",
                         "expected PMU/TERMS/, and at most u or k after it");
    *open = *close = '\0';
    parts->terms = open + 1;
    parts->modes = close + 1;
    return pmu_terms_check(parts->terms, err);
}

int pmu_spec_check(const char *spec, struct error *err)
{
    struct parts parts;
    return split(spec, &parts, err);
}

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

static int encode_terms(const struct pmu_target *target, const struct parts *parts,
                        struct pmu_code *code, struct error *err)
{
    const char *sysfs = target->paths->sysfs, *pmu = parts->name;
    char text[16];
    if (!strcmp(pmu, "cpu") || (target->device && !strcmp(pmu, target->device->name)))
        return encode_on_core(target, parts->terms, code, err);
    if (!file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/cpus", sysfs, pmu))
        return error_set(err, EOPNOTSUPP, NULL, "%s belongs to another type of core", pmu);
    int rc = pmu_terms_encode(target->paths, pmu, parts->terms, code, err);
    if (!rc && !file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/cpumask", sysfs, pmu))
        return error_set(err, EINVAL, "the collectors bandwidth and energy count by socket",
                         "%s counts for several CPUs at once, so it has no value per CPU", pmu);
    return rc;
}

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

static int encode_name(const struct pmu_target *target, const char *name, struct pmu_code *code,
                       struct error *err)
{
    if (pmu_generic_encode(name, code))
        return finish_generic(target, code, err);
    if (parse_raw(name, code))
        return set_core_type(target, code, err);
    if (pmu_target_lists(target, name))
        return encode_on_core(target, name, code, err);

    struct error tracing;
    int traced = encode_tracepoint(target, name, code, &tracing);
    if (!traced)
        return 0;
    int rc = error_set(err, ESRCH, NULL, "unknown event");
    if (target->libpfm_table)
        rc = pmu_libpfm_encode(target->libpfm_table, name, code, err);
    if (!rc)
        return set_core_type(target, code, err);
    if (rc == -EINVAL || traced == -ESRCH)
        return rc;
    *err = tracing;
    return traced;
}

int pmu_encode(const struct pmu_target *target, const char *spec, struct pmu_code *out,
               struct error *err)
{
    struct parts parts;
    struct pmu_code code = {0};
    int rc = split(spec, &parts, err);
    if (!rc && parts.terms)
        rc = encode_terms(target, &parts, &code, err);
    else if (!rc)
        rc = encode_name(target, parts.name, &code, err);
    if (rc < 0)
        return rc;
    if (*parts.modes) {
        code.exclude_user = !strchr(parts.modes, 'u');
        code.exclude_kernel = !strchr(parts.modes, 'k');
    }
    *out = code;
    return 0;
}

void pmu_offer_event_names(const struct pmu_target *target, struct nearest *nearest)
{
    pmu_generic_offer_names(nearest);
    if (target->libpfm_table)
        pmu_libpfm_offer_names(target->libpfm_table, nearest);

    if (!strchr(nearest->wanted, ':'))
        return;
    FILE *tracepoints =
        file_open_stream("%s/kernel/tracing/available_events", target->paths->sysfs);
    if (!tracepoints)
        return;
    for (char name[256]; fscanf(tracepoints, "%255s", name) == 1;)
        nearest_offer(nearest, name);
    fclose(tracepoints);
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
