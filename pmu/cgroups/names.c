#include "pmu/cgroups/names.h"

enum { ID_DIGITS = 64, SHORTEST_UID = 32, LONGEST_UID = 36 };

/* A part of a path. */
struct name {
    const char *text;
    size_t length;
};

/* Moves to the next folder's name. Start from {path}. */
static bool next_name(struct name *name)
{
    name->text += name->length + strspn(name->text + name->length, "/");
    name->length = strcspn(name->text, "/");
    return name->length;
}

static bool ends_with(struct name name, const char *end)
{
    size_t length = strlen(end);
    return name.length >= length && !memcmp(name.text + name.length - length, end, length);
}

static bool holds(struct name name, const char *part)
{
    return memmem(name.text, name.length, part, strlen(part));
}

static bool is_unit(struct name name)
{
    static const char *const types[] = {".service", ".scope", ".socket", ".mount", ".swap"};
    array_foreach (type, types, COUNT_OF(types))
        if (ends_with(name, *type))
            return true;
    return false;
}

/* NULL unless it is a container. crio-conmon-ID and libpod-conmon-ID are monitors. */
static const char *container_id(struct name name)
{
    static const char *const prefixes[] = {"",      "docker-", "cri-containerd-",
                                           "crio-", "libpod-", "nerdctl-"};
    if (ends_with(name, ".scope"))
        name.length -= strlen(".scope");
    if (name.length < ID_DIGITS)
        return NULL;
    struct name prefix = {name.text, name.length - ID_DIGITS};
    const char *id = name.text + prefix.length;
    if (strspn(id, "0123456789abcdef") != ID_DIGITS)
        return NULL;
    array_foreach (known, prefixes, COUNT_OF(prefixes))
        if (prefix.length == strlen(*known) && ends_with(prefix, *known))
            return id;
    /* SLICE:RUNTIME:ID, where the kubelet's driver is systemd and the runtime's is not. */
    return ends_with(prefix, ":") ? id : NULL;
}

size_t pmu_workload_length(const char *path)
{
    size_t top = 0, unit = 0;
    for (struct name name = {path}; next_name(&name);) {
        size_t length = name.text + name.length - path;
        if (container_id(name))
            return length;
        top = top ?: length;
        if (!unit && is_unit(name))
            unit = length;
    }
    return unit ?: top ?: strlen("/");
}

bool pmu_workload_is_folder(const char *path)
{
    struct name name = {path};
    return next_name(&name) && !name.text[name.length] && !is_unit(name) && !container_id(name);
}

/* systemd puts _ before a name that looks like a controller's file, and writes a dash as \x2d. */
static void copy_unit(char *out, size_t size, struct name name)
{
    const char *at = name.text + (*name.text == '_'), *end = name.text + name.length;
    size_t length = 0;
    while (at < end && length + 1 < size) {
        bool is_dash = !strncmp(at, "\\x2d", 4);
        out[length++] = (char)(is_dash ? '-' : *at);
        at += is_dash ? 4 : 1;
    }
    out[length] = '\0';
}

/* podUID, or kubepods-QOS-podUID.slice with _ for each dash. A static pod's UID has no dashes. */
static bool copy_uid(char *out, struct name name)
{
    const char *dashed = memmem(name.text, name.length, "-pod", 4);
    const char *uid = dashed ? dashed + 1 : name.text;
    if (strncmp(uid, "pod", 3) != 0)
        return false;
    uid += 3;
    size_t length = strspn(uid, "0123456789abcdef-_");
    if (length < SHORTEST_UID || length > LONGEST_UID)
        return false;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
    out[length] = '\0';
    return true;
}

void pmu_workload_labels(const char *path, struct pmu_workload_labels *out)
{
    *out = (struct pmu_workload_labels){0};
    const char *qos_class = NULL;
    for (struct name name = {path}; next_name(&name);) {
        if (is_unit(name))
            copy_unit(out->unit, sizeof(out->unit), name);
        if (container_id(name))
            memcpy(out->container_id, container_id(name), ID_DIGITS);
        if (!qos_class && holds(name, "kubepods"))
            qos_class = "guaranteed";
        if (!qos_class || out->uid[0])
            continue;
        if (holds(name, "burstable"))
            qos_class = "burstable";
        if (holds(name, "besteffort"))
            qos_class = "besteffort";
        if (copy_uid(out->uid, name))
            snprintf(out->qos_class, sizeof(out->qos_class), "%s", qos_class);
    }
}
