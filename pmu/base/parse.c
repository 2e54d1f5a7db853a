#include "pmu/base/parse.h"

#include <stdlib.h>

bool parse_unsigned(const char *text, uint64_t max, uint64_t *out)
{
    if (!text || !*text || text[strspn(text, "0123456789")])
        return false;
    errno = 0;
    uint64_t number = strtoull(text, NULL, 10);
    if (errno || number > max)
        return false;
    *out = number;
    return true;
}

/* Takes a unit off the front of *text, and returns its nanoseconds; 0 if there is none. */
static double take_unit(const char **text)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},  {"us", 1e3}, {"µs", 1e3},  {"ms", 1e6},
                 {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (!strncmp(*text, units[i].name, strlen(units[i].name))) {
            *text += strlen(units[i].name);
            return units[i].ns;
        }
    }
    return 0;
}

bool parse_duration(const char *text, int64_t *out_ns)
{
    double ns = 0;
    if (!strcmp(text, "0"))
        text = "0s";
    do {
        char *end;
        double number = strtod(text, &end);
        size_t digits = strspn(text, "0123456789.");
        if (!digits || end != text + digits)
            return false;
        text = end;
        double unit = take_unit(&text);
        if (!unit)
            return false;
        ns += number * unit;
    } while (*text);
    *out_ns = ns < 0x1p63 ? (int64_t)ns : INT64_MAX;
    return true;
}

int parse_choice(const char *text, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(text, names[i]))
            return (int)i;
    return -1;
}

void list_choices(struct buffer *out, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i)
            buffer_puts(out, i + 1 < count ? ", " : " or ");
        buffer_puts(out, names[i]);
    }
}
