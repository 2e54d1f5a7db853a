/* A path is read from its root. Each folder of a known layout takes the cgroups below it from the
 * workload so far, if that one's kind lets it. */
#include "pmu/cgroups/names.h"

#include <stdio.h>

enum { ID_DIGITS = 64, SHORT_ID_DIGITS = 12, SHORTEST_UID = 32, LONGEST_UID = 36 };

enum kind { FOLDER, MANAGER, UNIT, POD, CONTAINER, TENANT };

#define BIT(kind) (1U << (kind))

/* A container or a tenant is one workload whatever runs in it, unless it is a Kubernetes node. */
static const unsigned gives_way_to[] = {
    [FOLDER] = ~BIT(FOLDER),
    [MANAGER] = ~BIT(FOLDER),
    [UNIT] = BIT(POD) | BIT(CONTAINER) | BIT(TENANT),
    [POD] = BIT(UNIT) | BIT(CONTAINER),
    [CONTAINER] = BIT(POD),
    [TENANT] = BIT(POD),
};

/* What stands between a layout's prefix and its suffix. */
enum middle { ANY, DIGITS, ID, NUMBERED /* A number and a dash, and then the name. */ };

/* The first that fits counts. crio-conmon-ID and libpod-conmon-ID are monitors, and so units. */
static const struct layout {
    enum kind kind;
    const char *prefix;
    enum middle middle;
    const char *suffix; /* After an ID, ".scope" may always follow. */
    const char *title;  /* Its name is this and the middle. */
    const char *parent; /* How the folder above begins or ends; NULL for any. */
} layouts[] = {
    {CONTAINER, "", ID, "", "container "},
    {CONTAINER, "docker-", ID, "", "container "},
    {CONTAINER, "cri-containerd-", ID, "", "container "},
    {CONTAINER, "crio-", ID, "", "container "},
    {CONTAINER, "libpod-", ID, "", "container "},
    {CONTAINER, "libpod-payload-", ID, "", "container "},
    {CONTAINER, "nerdctl-", ID, "", "container "},
    {TENANT, "lxc.payload.", ANY, "", "lxc "},
    {TENANT, "", ANY, "", "lxc ", "/lxc/"},
    {TENANT, "", ANY, "", "lxc ", "/lxc.payload/"},
    {TENANT, "machine-lxc\\x2d", NUMBERED, ".scope", "lxc "},
    {TENANT, "lxc-", NUMBERED, ".libvirt-lxc", "lxc "},
    {TENANT, "machine-qemu\\x2d", NUMBERED, ".scope", "vm "},
    {TENANT, "qemu-", NUMBERED, ".libvirt-qemu", "vm "},
    {TENANT, "", DIGITS, ".scope", "vm ", "/qemu.slice/"},
    {TENANT, "", ANY, "", "vm ", "/firecracker/"},
    {TENANT, "job_", DIGITS, "", "job ", "slurmstepd.scope/"},
    {TENANT, "job_", DIGITS, "", "job ", "/uid_"},
    {MANAGER, "user@", DIGITS, ".service"},
    {UNIT, "", ANY, ".service"},
    {UNIT, "", ANY, ".scope"},
    {UNIT, "", ANY, ".socket"},
    {UNIT, "", ANY, ".mount"},
    {UNIT, "", ANY, ".swap"},
};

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

static bool holds(struct name name, const char *part)
{
    return name.length && memmem(name.text, name.length, part, strlen(part));
}

/* These two shorten the name only if it has that part. */
static bool cut_start(struct name *name, const char *start)
{
    size_t length = strlen(start);
    if (name->length < length || memcmp(name->text, start, length) != 0)
        return false;
    *name = (struct name){name->text + length, name->length - length};
    return true;
}

static bool cut_end(struct name *name, const char *end)
{
    size_t length = strlen(end);
    if (name->length < length || memcmp(name->text + name->length - length, end, length) != 0)
        return false;
    name->length -= length;
    return true;
}

static size_t span_of(struct name name, const char *characters)
{
    return MIN(strspn(name.text, characters), name.length);
}

#define DECIMAL "0123456789"
#define HEXADECIMAL DECIMAL "abcdef"

static bool is_unit(struct name name)
{
    array_foreach (layout, layouts, COUNT_OF(layouts))
        if (layout->kind == UNIT && cut_end(&name, layout->suffix))
            return true;
    return false;
}

/* `parent` has its slashes. */
static bool fits(const struct layout *layout, struct name parent, struct name *name)
{
    if (layout->middle == ID)
        cut_end(name, ".scope");
    if (!cut_start(name, layout->prefix) || !cut_end(name, layout->suffix) ||
        (layout->parent && !holds(parent, layout->parent)))
        return false;
    size_t digits = span_of(*name, DECIMAL);
    switch (layout->middle) {
    case ID:
        return name->length == ID_DIGITS && span_of(*name, HEXADECIMAL) == ID_DIGITS;
    case DIGITS:
        return digits && digits == name->length;
    case NUMBERED: /* Before libvirt 1.3 it had no number. */
        if (digits) {
            struct name rest = {name->text + digits, name->length - digits};
            *name = cut_start(&rest, "\\x2d") || cut_start(&rest, "-") ? rest : *name;
        }
        return true;
    default:
        return true;
    }
}

/* NULL if there is none; else the name becomes its middle. */
static const struct layout *find_layout(struct name parent, struct name *name)
{
    /* SLICE:RUNTIME:ID, where the kubelet's driver is systemd and the runtime's is not. */
    const char *colon = memrchr(name->text, ':', name->length);
    struct name middle = {colon ? colon + 1 : "",
                          colon ? name->text + name->length - colon - 1 : 0};
    const struct layout *found = colon && fits(layouts, parent, &middle) ? layouts : NULL;
    for (size_t i = 0; !found && i < COUNT_OF(layouts); i++) {
        middle = *name;
        found = fits(&layouts[i], parent, &middle) ? &layouts[i] : NULL;
    }
    *name = found ? middle : *name;
    return found;
}

/* podUID, or kubepods-QOS-podUID.slice with _ for each dash. A static pod's UID has no dashes. */
static struct name find_uid(struct name name)
{
    const char *dashed = memmem(name.text, name.length, "-pod", strlen("-pod"));
    if (dashed)
        name = (struct name){dashed + 1, name.text + name.length - dashed - 1};
    name.length = cut_start(&name, "pod") ? span_of(name, HEXADECIMAL "-_") : 0;
    return name.length < SHORTEST_UID || name.length > LONGEST_UID ? (struct name){0} : name;
}

struct workload {
    size_t length;
    enum kind kind;
    const char *title;
    struct name middle, parent, unit, user, uid;
    const char *qos_class;
};

static const char *next_qos_class(const char *qos_class, struct name name)
{
    if (!qos_class && !holds(name, "kubepods"))
        return NULL;
    if (holds(name, "burstable"))
        return "burstable";
    return holds(name, "besteffort") ? "besteffort" : qos_class ?: "guaranteed";
}

static struct workload find_workload(const char *path)
{
    struct workload found = {0};
    const char *qos_class = NULL;
    struct name parent = {path};
    for (struct name name = {path}; next_name(&name);) {
        struct name middle = name, uid = {0};
        const struct layout *layout = find_layout(parent, &middle);
        enum kind kind = layout ? layout->kind : FOLDER;
        qos_class = next_qos_class(qos_class, name);
        if (qos_class && (uid = find_uid(name)).length && gives_way_to[found.kind] & BIT(POD)) {
            struct name unit = found.kind == UNIT ? found.unit : (struct name){0};
            found = (struct workload){.kind = FOLDER, .unit = unit, .uid = uid, qos_class};
            kind = kind == CONTAINER ? CONTAINER : POD;
            qos_class = NULL;
        }
        if (!found.length || gives_way_to[found.kind] & BIT(kind)) {
            found.user = found.kind == MANAGER ? found.middle : found.user;
            found.length = name.text + name.length - path;
            found.kind = kind;
            found.title = layout ? layout->title : NULL;
            found.middle = middle;
            found.parent = parent;
            found.unit = is_unit(name) ? name : found.unit;
        }
        bool has_slash = name.text > path;
        parent = (struct name){name.text - has_slash,
                               has_slash + name.length + !!name.text[name.length]};
    }
    return found;
}

size_t pmu_workload_length(const char *path)
{
    return find_workload(path).length ?: strlen("/");
}

bool pmu_workload_is_folder(const char *path)
{
    struct workload found = find_workload(path);
    return found.length && !path[found.length] &&
           BIT(found.kind) & (BIT(FOLDER) | BIT(MANAGER) | BIT(POD));
}

/* systemd puts _ before a name that looks like a controller's file, and writes a dash as \x2d. */
static void copy_unescaped(char *out, size_t size, struct name name)
{
    size_t length = 0;
    cut_start(&name, "_");
    while (name.length && length + 1 < size) {
        if (cut_start(&name, "\\x2d")) {
            out[length++] = '-';
        } else {
            out[length++] = *name.text++;
            name.length--;
        }
    }
    out[length] = '\0';
}

static void shorten_ids(char *text)
{
    for (; *text; text++)
        if (strspn(text, HEXADECIMAL) == ID_DIGITS)
            memmove(text + SHORT_ID_DIGITS, text + ID_DIGITS, strlen(text + ID_DIGITS) + 1);
}

/* One manager's units have distinct names. So a unit's needs only its user, or the folder that
 * shows that it isn't systemd's. */
static void name_workload(const char *path, const struct workload *found,
                          struct pmu_workload_labels *out)
{
    char middle[PMU_WORKLOAD_NAME_SIZE], text[4 * PMU_WORKLOAD_NAME_SIZE];
    copy_unescaped(middle, sizeof(middle), found->middle);
    struct name parent = found->parent;
    cut_start(&parent, "/");
    bool is_managed = !parent.length || found->user.length || holds(parent, ".slice/");
    const char *own =
        found->kind == CONTAINER ? *out->container ? out->container : middle : out->unit;
    if (*out->pod)
        snprintf(text, sizeof(text), "%s/%s%s%s", out->namespace, out->pod,
                 found->kind == POD ? "" : "/", found->kind == POD ? "" : own);
    else if (found->kind == POD)
        snprintf(text, sizeof(text), "pod %.8s", out->uid);
    else if (found->kind == FOLDER)
        snprintf(text, sizeof(text), "%.*s", (int)(found->length ?: strlen(path)), path);
    else if (found->kind == CONTAINER && !*out->uid && holds(parent, ".service/"))
        snprintf(text, sizeof(text), "%s/%s", out->unit, middle);
    else if (found->title)
        snprintf(text, sizeof(text), "%s%s", found->title, middle);
    else
        snprintf(text, sizeof(text), "%.*s%s", is_managed ? 0 : (int)parent.length, parent.text,
                 own);
    shorten_ids(text);
    size_t length = strlen(text);
    if (found->user.length)
        snprintf(text + length, sizeof(text) - length, " (user %.*s)", (int)found->user.length,
                 found->user.text);
    snprintf(out->name, sizeof(out->name), "%.*s", (int)sizeof(out->name) - 1, text);
}

void pmu_workload_labels(const char *path, const char *in_cluster, struct pmu_workload_labels *out)
{
    struct workload found = find_workload(path);
    *out = (struct pmu_workload_labels){0};
    copy_unescaped(out->unit, sizeof(out->unit), found.unit);
    if (found.kind == CONTAINER)
        memcpy(out->container_id, found.middle.text, ID_DIGITS);
    for (size_t i = 0; i < found.uid.length; i++)
        out->uid[i] = (char)(found.uid.text[i] == '_' ? '-' : found.uid.text[i]);
    snprintf(out->qos_class, sizeof(out->qos_class), "%s", found.qos_class ?: "");
    if (in_cluster)
        sscanf(in_cluster, "%63[^/]/%253[^/]/%63s", out->namespace, out->pod, out->container);
    name_workload(path, &found, out);
}
