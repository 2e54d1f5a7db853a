#include "pmu/base/parse.h"

#include <stdlib.h>
#include <time.h>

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
        if (starts_with(*text, units[i].name)) {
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

/* Takes digits, with a fraction or without, off the front of *text. */
static bool take_decimal(const char **text, double *out)
{
    const char *end = *text + strspn(*text, "0123456789");
    if (end > *text && *end == '.')
        end += 1 + strspn(end + 1, "0123456789");
    char *parsed;
    *out = strtod(*text, &parsed);
    bool is_decimal = end > *text && parsed == end;
    *text = end;
    return is_decimal;
}

bool parse_size(const char *text, uint64_t *out)
{
    static const char *const units[] = {"",   "B",   "kB",  "MB",  "GB",
                                        "TB", "KiB", "MiB", "GiB", "TiB"};
    static const double bytes[] = {1, 1, 1e3, 1e6, 1e9, 1e12, 0x1p10, 0x1p20, 0x1p30, 0x1p40};
    double number;
    int unit = take_decimal(&text, &number) ? parse_choice(text, units, COUNT_OF(units)) : -1;
    if (unit < 0 || number * bytes[unit] >= 0x1p63)
        return false;
    *out = (uint64_t)(number * bytes[unit]);
    return true;
}

/* In a URL, a plus sign that nobody escaped arrives as a space. */
static bool parse_zone(const char *text, int *out_seconds)
{
    struct tm zone = {0};
    const char *end = *text && strchr("+- ", *text) ? strptime(text + 1, "%H:%M", &zone) : NULL;
    *out_seconds = (*text == '-' ? -60 : 60) * (60 * zone.tm_hour + zone.tm_min);
    return end ? !*end : !strcasecmp(text, "Z");
}

static bool parse_rfc_3339(const char *text, double *out)
{
    struct tm date = {0};
    text = strptime(text, "%Y-%m-%d", &date);
    text = text && *text && strchr("Tt ", *text) ? strptime(text + 1, "%H:%M:", &date) : NULL;
    double seconds;
    int zone, day = date.tm_mday;
    if (!text || !take_decimal(&text, &seconds) || seconds >= 61 || !parse_zone(text, &zone))
        return false;
    *out = (double)timegm(&date) + seconds - zone;
    return date.tm_mday == day; /* It has made March of February 30. */
}

bool parse_date(const char *text, double *out)
{
    const char *rest = text;
    if (take_decimal(&rest, out) && !*rest)
        *out /= *out < 1e11 ? 1 : 1000; /* That is the year 5138 in seconds, or else 1973. */
    else if (!parse_rfc_3339(text, out))
        return false;
    return *out >= 0 && *out < 253402300800;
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
