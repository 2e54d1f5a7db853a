#include "pmu/machine/identity.h"

#include <stdlib.h>

/* The value if the line is "KEY : VALUE", else NULL. */
static const char *value_of(const char *line, const char *key)
{
    if (!starts_with(line, key))
        return NULL;
    line += strlen(key);
    line += strspn(line, " \t");
    return *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

static int number(const char *text)
{
    return (int)(strtol(text, NULL, 0) & 0xffffff);
}

static void take_line(const char *line, struct pmu_identity *identity)
{
    const char *value = value_of(line, "vendor_id") ?: value_of(line, "CPU implementer");
    if (value)
        snprintf(identity->vendor, sizeof(identity->vendor), "%s", value);
    if ((value = value_of(line, "model name")))
        snprintf(identity->name, sizeof(identity->name), "%s", value);
    if ((value = value_of(line, "cpu family")))
        identity->family = number(value);
    if ((value = value_of(line, "model") ?: value_of(line, "CPU part")))
        identity->model = number(value);
    if ((value = value_of(line, "stepping")))
        identity->stepping = number(value);
    if ((value = value_of(line, "microcode")))
        snprintf(identity->microcode, sizeof(identity->microcode), "%s", value);
    if ((value = value_of(line, "flags")))
        identity->platform = strstr(value, " hypervisor") ? PMU_GUEST : PMU_BARE_METAL;
    if ((value = value_of(line, "CPU variant")))
        identity->stepping = number(value) * 16;
    if ((value = value_of(line, "CPU revision")))
        identity->stepping = MAX(identity->stepping, 0) + number(value);
}

void pmu_identity_read(const struct pmu_paths *paths, int cpu, struct pmu_identity *out)
{
    *out = (struct pmu_identity){"unknown", "", -1, -1, -1};
    char line[4096];
    FILE *file = file_open_stream("%s/cpuinfo", paths->procfs);
    /* The kernel makes the file as it is read, which is slow on a large host: stop early. */
    for (int current = -1; file && fgets(line, sizeof(line), file);) {
        line[strcspn(line, "\r\n")] = '\0';
        const char *processor = value_of(line, "processor");
        if (processor && current >= cpu)
            break;
        if (processor)
            current = number(processor);
        else
            take_line(line, out);
    }
    if (!file || ferror(file))
        file_note_failure(errno);
    if (file)
        fclose(file);
    if (!out->name[0])
        snprintf(out->name, sizeof(out->name), out->model < 0 ? "unknown" : "%#x", out->model);
}

bool pmu_overflows_hide_nmis(const struct pmu_identity *identity)
{
    return !strcmp(identity->vendor, "AuthenticAMD") || !strcmp(identity->vendor, "HygonGenuine");
}
