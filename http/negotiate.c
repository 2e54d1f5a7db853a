#include "http/negotiate.h"

#include <string.h>

#define MAX_RANGES 32
#define FULL_QUALITY 1000
#define NO_MATCH (-1)

struct span {
    const char *start, *end;
};

/* One element of a header, such as text/plain;version=0.0.4;q=0.5 */
struct range {
    struct span name, parameters;
    int quality; /* In thousandths. */
};

static struct span span_of(const char *text)
{
    return (struct span){text, text + strlen(text)};
}

static bool same(struct span a, struct span b)
{
    return a.end - a.start == b.end - b.start && !strncasecmp(a.start, b.start, a.end - a.start);
}

static bool is_padding(char c)
{
    return c == ' ' || c == '\t';
}

static struct span trim(struct span text)
{
    while (text.start < text.end && is_padding(*text.start))
        text.start++;
    while (text.start < text.end && is_padding(text.end[-1]))
        text.end--;
    return text;
}

/* The first `separator` outside quotes, or the end. */
static const char *find(struct span text, char separator)
{
    bool quoted = false;
    for (const char *at = text.start; at < text.end; at++) {
        if (*at == separator && !quoted)
            return at;
        if (*at == '"')
            quoted = !quoted;
        else if (*at == '\\' && quoted && at + 1 < text.end)
            at++;
    }
    return text.end;
}

/* Takes what comes before the next separator off `rest`. */
static struct span take(struct span *rest, char separator)
{
    struct span part = {rest->start, find(*rest, separator)};
    rest->start = part.end < rest->end ? part.end + 1 : rest->end;
    return trim(part);
}

static bool take_parameter(struct span *rest, struct span *name, struct span *value)
{
    if (rest->start == rest->end)
        return false;
    *value = take(rest, ';');
    *name = take(value, '=');
    *value = trim(*value);
    if (value->end - value->start >= 2 && *value->start == '"' && value->end[-1] == '"')
        *value = (struct span){value->start + 1, value->end - 1};
    return true;
}

/* Java sends ".2", so the leading digit is optional. What is no number counts as 0. */
static int parse_quality(struct span text)
{
    int quality = 0, weight = FULL_QUALITY;
    const char *at = text.start;
    if (at < text.end && (*at == '0' || *at == '1'))
        quality = (*at++ - '0') * weight;
    if (at < text.end && *at++ != '.')
        return 0;
    for (; at < text.end; at++) {
        if (*at < '0' || *at > '9')
            return 0;
        weight /= 10;
        quality += (*at - '0') * weight;
    }
    return quality < FULL_QUALITY ? quality : FULL_QUALITY;
}

static struct range parse_range(struct span text)
{
    struct range range = {.name = take(&text, ';'), .quality = FULL_QUALITY};
    range.parameters = text;
    for (struct span name, value; take_parameter(&text, &name, &value);)
        if (same(name, span_of("q")))
            range.quality = parse_quality(value);
    return range;
}

static size_t parse_ranges(const char *header, struct range ranges[MAX_RANGES])
{
    size_t count = 0;
    for (struct span rest = span_of(header); rest.start < rest.end && count < MAX_RANGES;)
        ranges[count++] = parse_range(take(&rest, ','));
    return count;
}

/* How many parameters agree, or NO_MATCH if one differs. */
static int match_parameters(struct span wanted, struct span offered)
{
    int agreeing = 0;
    for (struct span name, value; take_parameter(&wanted, &name, &value);) {
        for (struct span rest = offered, own, own_value; take_parameter(&rest, &own, &own_value);) {
            if (!same(name, own))
                continue;
            if (!same(value, own_value))
                return NO_MATCH;
            agreeing++;
        }
    }
    return agreeing;
}

/* Higher for a range that names the type more exactly. */
static int specificity(const struct range *range, const struct range *type)
{
    if (same(range->name, type->name)) {
        int agreeing = match_parameters(range->parameters, type->parameters);
        return agreeing == NO_MATCH ? NO_MATCH : 2 + agreeing;
    }
    if (range->name.start == range->name.end || range->name.end[-1] != '*')
        return NO_MATCH;
    if (same(range->name, span_of("*/*")))
        return 0;
    struct span minor = range->name, own = type->name;
    struct span major = take(&minor, '/');
    return same(major, take(&own, '/')) && same(minor, span_of("*")) ? 1 : NO_MATCH;
}

static int quality_of(const char *type, const struct range *ranges, size_t count)
{
    struct range offer = {.parameters = span_of(type)};
    offer.name = take(&offer.parameters, ';');
    int closest = 0, quality = 0;
    for (size_t i = 0; i < count; i++) {
        int rank = specificity(&ranges[i], &offer);
        if (rank > closest || (rank == closest && ranges[i].quality > quality)) {
            closest = rank;
            quality = ranges[i].quality;
        }
    }
    return quality;
}

static size_t choose_type(const char *accept, const char *const *types, size_t count)
{
    struct range ranges[MAX_RANGES];
    size_t n_ranges = parse_ranges(accept, ranges), best = 0;
    int best_quality = 0;
    for (size_t i = 0; i < count && best_quality < FULL_QUALITY; i++) {
        int quality = quality_of(types[i], ranges, n_ranges);
        if (quality > best_quality) {
            best = i;
            best_quality = quality;
        }
    }
    return best;
}

/* Prometheus sends the same long header each time, and parsing it is a fifth of a scrape's cost. So
 * the last answer is cached. Its key is the header and the types on offer, each with its NUL. */
size_t http_preferred_type(const char *accept, const char *const *types, size_t count)
{
    static _Thread_local char cached_key[640];
    static _Thread_local size_t cached_size, cached_answer;
    if (!accept)
        return 0;
    char key[sizeof(cached_key)], *end = memccpy(key, accept, '\0', sizeof(key));
    for (size_t i = 0; end && i < count; i++)
        end = memccpy(end, types[i], '\0', key + sizeof(key) - end);
    if (!end)
        return choose_type(accept, types, count);
    size_t size = end - key;
    if (size != cached_size || memcmp(key, cached_key, size) != 0) {
        memcpy(cached_key, key, size);
        cached_size = size;
        cached_answer = choose_type(accept, types, count);
    }
    return cached_answer;
}

bool http_prefers_gzip(const char *accept_encoding)
{
    if (!accept_encoding)
        return false;
    struct range ranges[MAX_RANGES];
    int gzip = NO_MATCH, identity = NO_MATCH, any = 0;
    for (size_t i = 0, count = parse_ranges(accept_encoding, ranges); i < count; i++) {
        struct span name = ranges[i].name;
        if (same(name, span_of("gzip")) || same(name, span_of("x-gzip")))
            gzip = ranges[i].quality;
        else if (same(name, span_of("identity")))
            identity = ranges[i].quality;
        else if (same(name, span_of("*")))
            any = ranges[i].quality;
    }
    if (gzip == NO_MATCH)
        gzip = any;
    return gzip > 0 && gzip >= (identity == NO_MATCH ? any : identity);
}
