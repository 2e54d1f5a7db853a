#include "pmu/base/cpuset.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "pmu/base/file.h"

static const char list_remedy[] = "write a list such as 0-3,8 or 0-10:2";

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static int parse_number(const char **text, long *number, struct error *err)
{
    const char *start = skip_spaces(*text);
    char *end;
    if (!isdigit((unsigned char)*start))
        return error_set(err, EINVAL, list_remedy, "expected a number at \"%.20s\"", start);
    *number = strtol(start, &end, 10);
    if (*number >= CPUSET_SIZE)
        return error_set(err, EINVAL, list_remedy, "%.*s is above the highest number, %d",
                         (int)MIN(end - start, 20), start, CPUSET_SIZE - 1);
    *text = skip_spaces(end);
    return 0;
}

static int parse_range(const char **text, struct cpuset *set, struct error *err)
{
    long first = 0, step = 1;
    int rc = parse_number(text, &first, err);
    long last = first;
    if (!rc && **text == '-') {
        ++*text;
        rc = parse_number(text, &last, err);
        if (!rc && **text == ':') {
            ++*text;
            rc = parse_number(text, &step, err);
        }
    }
    if (rc < 0)
        return rc;
    if (last < first)
        return error_set(err, EINVAL, "put the lower number first", "the range %ld-%ld is reversed",
                         first, last);
    if (!step)
        return error_set(err, EINVAL, "use a step of 1 or more", "the step is 0");
    for (long cpu = first; cpu <= last; cpu += step)
        cpuset_add(set, (int)cpu);
    return 0;
}

int cpuset_parse(const char *text, struct cpuset *out, struct error *err)
{
    struct cpuset set = {0};
    for (bool more = *skip_spaces(text); more; more = *text++) {
        int rc = parse_range(&text, &set, err);
        if (rc < 0)
            return rc;
        if (*text && *text != ',')
            return error_set(err, EINVAL, list_remedy, "unexpected \"%.20s\"", text);
    }
    *out = set;
    return 0;
}

int cpuset_read(struct cpuset *out, const char *path_format, ...)
{
    char path[PATH_MAX], text[CPUSET_SIZE * 3]; /* Room for every second CPU. */
    struct error ignored;
    FORMAT_ARGUMENTS(path, path_format);
    *out = (struct cpuset){0};
    return file_read_text(text, sizeof(text), "%s", path) ?: cpuset_parse(text, out, &ignored);
}

void cpuset_format(const struct cpuset *set, struct buffer *out)
{
    const char *separator = "";
    cpuset_foreach (cpu, set) {
        if (!cpuset_has(set, cpu - 1))
            buffer_printf(out, "%s%d", separator, cpu);
        else if (!cpuset_has(set, cpu + 1))
            buffer_printf(out, "-%d", cpu);
        separator = ",";
    }
}

void cpuset_unite(struct cpuset *set, const struct cpuset *with)
{
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        set->words[i] |= with->words[i];
}

void cpuset_subtract(struct cpuset *set, const struct cpuset *what)
{
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        set->words[i] &= ~what->words[i];
}

bool cpuset_equal(const struct cpuset *a, const struct cpuset *b)
{
    return !memcmp(a, b, sizeof(*a));
}

int cpuset_count(const struct cpuset *set)
{
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        count += __builtin_popcountll(set->words[i]);
    return count;
}

int cpuset_next(const struct cpuset *set, int after)
{
    for (int cpu = after + 1; cpu < CPUSET_SIZE; cpu = (cpu / 64 + 1) * 64) {
        uint64_t rest = set->words[cpu / 64] >> cpu % 64;
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}
