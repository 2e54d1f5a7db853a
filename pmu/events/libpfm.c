#include "pmu/events/libpfm.h"

#include <dlfcn.h>
#include <errno.h>
#include <perfmon/pfmlib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "pmu/events/terms.h"

/* pfm_perf_encode_arg_t. Its header clashes with the kernel's perf_event.h. */
struct encoding {
    struct perf_event_attr *attr;
    char **canonical_name;
    size_t size;
    int index, cpu, flags, padding;
};

static struct {
    bool loaded;
    typeof(pfm_initialize) *initialize;
    typeof(pfm_get_os_event_encoding) *get_os_event_encoding;
    typeof(pfm_get_pmu_info) *get_pmu_info;
    typeof(pfm_get_event_info) *get_event_info;
    typeof(pfm_get_event_attr_info) *get_event_attr_info;
    typeof(pfm_get_event_next) *get_event_next;
    typeof(pfm_strerror) *strerror;
} pfm;

static void load(void)
{
    void *library = dlopen("libpfm.so.4", RTLD_NOW);
#define FIND(name) (pfm.name = dlsym(library, "pfm_" #name))
    if (!library || !FIND(initialize) || !FIND(get_os_event_encoding) || !FIND(get_pmu_info) ||
        !FIND(get_event_info) || !FIND(get_event_attr_info) || !FIND(get_event_next) ||
        !FIND(strerror))
        return;
    pfm.loaded = pfm.initialize() == PFM_SUCCESS;
}

static bool is_available(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return pfm.loaded;
}

/* The index of the table's first event, or -1. */
static int first_event(const char *table)
{
    /* A newer library has more tables than its header's PFM_PMU_MAX. */
    for (int id = 0; is_available() && id < 4 * PFM_PMU_MAX; id++) {
        pfm_pmu_info_t info = {.size = sizeof(info)};
        if (pfm.get_pmu_info(id, &info) == PFM_SUCCESS && !strcmp(info.name, table))
            return info.first_event;
    }
    return -1;
}

static bool find_event(const char *table, const char *name, pfm_event_info_t *event)
{
    for (int index = first_event(table); index >= 0; index = pfm.get_event_next(index)) {
        *event = (pfm_event_info_t){.size = sizeof(*event)};
        if (pfm.get_event_info(index, PFM_OS_NONE, event) == PFM_SUCCESS &&
            !strcasecmp(event->name, name))
            return true;
    }
    return false;
}

/* False if the event's attribute at that index is no unit mask. */
static bool get_mask(const pfm_event_info_t *event, int index, pfm_event_attr_info_t *mask)
{
    *mask = (pfm_event_attr_info_t){.size = sizeof(*mask)};
    return pfm.get_event_attr_info(event->idx, index, PFM_OS_NONE, mask) == PFM_SUCCESS &&
           mask->type == PFM_ATTR_UMASK;
}

/* An event that is put together from the codes which its table lists. */
struct assembly {
    pfm_event_info_t event;
    uint64_t mask;
    bool has_mask, user, kernel;
    struct buffer terms;
};

static bool add_modifier(struct assembly *assembly, const char *name, const char *value)
{
    static const char *const terms[][2] = {
        {"c", "cmask"}, {"i", "inv"}, {"e", "edge"}, {"t", "any"}};
    for (size_t i = 0; i < COUNT_OF(terms); i++) {
        if (!strcasecmp(name, terms[i][0])) {
            buffer_printf(&assembly->terms, "%s=%s,", terms[i][1], value);
            return true;
        }
    }
    bool on = !strcmp(value, "1");
    if (!strcasecmp(name, "u"))
        assembly->user = on;
    else if (!strcasecmp(name, "k"))
        assembly->kernel = on;
    else
        return false;
    return on || !strcmp(value, "0");
}

/* Adds masks and modifiers, as in "ANY:c=1". False if one is unknown. */
static bool add_attributes(struct assembly *assembly, const char *attributes)
{
    char text[256], *rest = text;
    snprintf(text, sizeof(text), "%s", attributes);
    for (char *value; *attributes && (value = strsep(&rest, ":."));) {
        const char *name = strsep(&value, "=");
        pfm_event_attr_info_t mask;
        bool is_mask = false;
        for (int i = 0; !value && !is_mask && i < assembly->event.nattrs; i++)
            is_mask = get_mask(&assembly->event, i, &mask) && !strcasecmp(mask.name, name);
        if (!is_mask) {
            if (!add_modifier(assembly, name, value ?: "1"))
                return false;
        } else if (mask.equiv && strcasecmp(mask.equiv, name) != 0) {
            if (!add_attributes(assembly, mask.equiv))
                return false;
        } else {
            assembly->mask |= mask.code;
            assembly->has_mask = true;
        }
    }
    return true;
}

/* False if the event has several masks and no default among them. */
static bool add_default_masks(struct assembly *assembly)
{
    int n_masks = 0;
    uint64_t last = 0;
    for (int i = 0; i < assembly->event.nattrs; i++) {
        pfm_event_attr_info_t mask;
        if (!get_mask(&assembly->event, i, &mask))
            continue;
        n_masks++;
        last = mask.code;
        if (mask.is_dfl) {
            assembly->mask |= mask.code;
            assembly->has_mask = true;
        }
    }
    if (n_masks == 1)
        assembly->mask = last;
    return assembly->has_mask || n_masks <= 1;
}

/* libpfm4 lists the codes of every table, but encodes only for the CPU that it has detected, unless
 * LIBPFM_ENCODE_INACTIVE is set. A library must not set that in someone else's program, so the
 * listed codes go into the kernel's terms. Codes that don't fit there mean something else. */
static int encode_from_listing(const struct pmu_target *target, const char *name,
                               struct pmu_code *code, struct error *err)
{
    char event_name[256];
    size_t length = strcspn(name, ":.");
    snprintf(event_name, sizeof(event_name), "%.*s", (int)length, name);
    struct assembly assembly = {0};
    bool known = find_event(target->libpfm_table, event_name, &assembly.event) &&
                 add_attributes(&assembly, name[length] ? name + length + 1 : "") &&
                 (assembly.has_mask || add_default_masks(&assembly));
    buffer_printf(&assembly.terms, "event=0x%jx", (uintmax_t)assembly.event.code);
    if (assembly.mask)
        buffer_printf(&assembly.terms, ",umask=0x%jx", (uintmax_t)assembly.mask);
    AUTO(buffer_free) struct buffer terms = assembly.terms;
    if (!known)
        return error_set(err, ESRCH, NULL, "unknown event");
    if (terms.failed)
        return error_no_memory(err);
    if (!target->device)
        return pmu_no_core_pmu(err);
    *code = (struct pmu_code){.exclude_user = assembly.kernel && !assembly.user,
                              .exclude_kernel = assembly.user && !assembly.kernel};
    if (pmu_terms_encode(target->paths, target->device->name, buffer_text(&terms), code, err) < 0)
        return error_set(err, EOPNOTSUPP,
                         "start the program with LIBPFM_ENCODE_INACTIVE=1, or give the event's "
                         "code as in cpu/event=0xd1,umask=0x01/",
                         "libpfm4 doesn't detect this CPU, and so doesn't encode this event");
    return 0;
}

int pmu_libpfm_encode(const struct pmu_target *target, const char *name, struct pmu_code *code,
                      struct error *err)
{
    const char *table = target->libpfm_table;
    if (!is_available())
        return error_set(err, ELIBACC, "install libpfm4", "cannot load libpfm.so.4");
    const char *prefix_end = strstr(name, "::");
    size_t length = strlen(table);
    if (prefix_end && (prefix_end != name + length || strncasecmp(name, table, length) != 0))
        return error_set(err, EINVAL, "leave the prefix out", "this CPU's libpfm4 table is %s",
                         table);

    if (strcasestr(name, ":mg=") || strcasestr(name, ":mh="))
        return error_set(err, EINVAL, "leave mg and mh out",
                         "host and guests are always counted together");

    char qualified[512];
    name = prefix_end ? prefix_end + 2 : name;
    snprintf(qualified, sizeof(qualified), "%s::%s", table, name);
    struct perf_event_attr attr = {.size = sizeof(attr)};
    struct encoding encoding = {.attr = &attr, .size = sizeof(encoding)};
    int rc = strchr(name, ',') ? PFM_ERR_ATTR /* It would ignore the rest. */
                               : pfm.get_os_event_encoding(qualified, PFM_PLM0 | PFM_PLM3,
                                                           PFM_OS_PERF_EVENT, &encoding);
    if (rc == PFM_ERR_NOTFOUND)
        return encode_from_listing(target, name, code, err);
    if (rc == PFM_ERR_ATTR || rc == PFM_ERR_UMASK)
        return error_set(err, ESRCH, NULL, "unknown event");
    if (rc != PFM_SUCCESS)
        return error_set(err, EINVAL, NULL, "libpfm4 says: %s", pfm.strerror(rc));
    /* Its exclude_guest is left behind: a hypervisor's host would miss its guests' work. */
    *code = (struct pmu_code){.config = {attr.config, attr.config1},
                              .exclude_user = attr.exclude_user,
                              .exclude_kernel = attr.exclude_kernel};
    return 0;
}

static void offer_event(int index, struct nearest *nearest)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    if (pfm.get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    bool has_masks = false;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask;
        if (!get_mask(&event, i, &mask))
            continue;
        char name[128];
        snprintf(name, sizeof(name), "%s.%s", event.name, mask.name);
        nearest_offer(nearest, name);
        has_masks = true;
    }
    if (!has_masks)
        nearest_offer(nearest, event.name);
}

void pmu_libpfm_offer_names(const char *table, struct nearest *nearest)
{
    for (int index = first_event(table); index >= 0; index = pfm.get_event_next(index))
        offer_event(index, nearest);
}
