#include "pmu/symbols/short_name.h"

#include <inttypes.h>

#include "pmu/base/buffer.h"

enum { HASH_LENGTH = sizeof(" #12345678") - 1, DEEPEST = 8 };

/* The length of an operator's name or an arrow, whose brackets don't nest; else 0. */
static size_t operator_length(const char *text)
{
    static const char *const signs[] = {"()", "<=>", "<<=", ">>=", "<<",
                                        ">>", "<=",  ">=",  "<",   ">"};
    if (strncmp(text, "->", 2) == 0)
        return 2;
    if (strncmp(text, "operator", 8) != 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (starts_with(text + 8, signs[i]))
            return 8 + strlen(signs[i]);
    return 0;
}

/* Copies the name, with "..." for whatever lies within more than `kept` brackets. */
static void collapse(const char *name, const char *end, const char *opening, const char *closing,
                     int kept, struct buffer *out)
{
    out->size = 0;
    int depth = 0;
    for (size_t length; name < end; name += length) {
        length = strcspn(name, "<>()-o"); /* What can't begin a bracket or an operator. */
        length = MIN(length, (size_t)(end - name));
        if (length && depth <= kept)
            buffer_add(out, name, length);
        if (length)
            continue;
        size_t of_operator = operator_length(name);
        length = MAX(of_operator, 1);
        if (!of_operator && depth > 0 && strchr(closing, *name))
            depth--;
        if (depth <= kept)
            buffer_add(out, name, length);
        if (!of_operator && strchr(opening, *name) && depth++ == kept)
            buffer_puts(out, "...");
    }
}

/* A name of C++ may have 100,000 characters, so one pass rules out the depths that keep too many.
 */
static int deepest_that_may_fit(const char *name, const char *end, size_t room)
{
    size_t at_depth[DEEPEST + 2] = {0};
    for (int depth = 0; name < end; name++) {
        size_t of_operator = *name == 'o' || *name == '-' ? operator_length(name) : 0;
        if (of_operator)
            name += of_operator - 1;
        else if (*name == '>' && depth > 0)
            depth--;
        at_depth[MIN(depth, DEEPEST + 1)]++;
        depth += !of_operator && *name == '<';
    }
    int kept = 0;
    for (size_t size = at_depth[0]; kept < DEEPEST && (size += at_depth[kept + 1]) <= room;)
        kept++;
    return kept;
}

static uint32_t hash_of(const char *name)
{
    uint32_t hash = 2166136261; /* FNV-1a */
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619;
    return hash;
}

void pmu_shorten_name(char *out, size_t size, const char *name)
{
    size_t length = strlen(name), room = size - 1 - HASH_LENGTH;
    if (length < size) {
        memcpy(out, name, length + 1);
        return;
    }
    char hash[HASH_LENGTH + 1];
    const char *end = name + length - HASH_LENGTH;
    if (strncmp(end, " #", 2) == 0) { /* It has been shortened before. */
        memcpy(hash, end, sizeof(hash));
    } else {
        snprintf(hash, sizeof(hash), " #%08" PRIx32, hash_of(name));
        end = name + length;
    }

    AUTO(buffer_free) struct buffer text = {0};
    for (int kept = deepest_that_may_fit(name, end, room);
         kept >= 0 && (!text.size || text.size > room); kept--)
        collapse(name, end, "<", ">", kept, &text);
    if (text.size > room)
        collapse(name, end, "<(", ">)", 0, &text);
    if (text.size > room)
        snprintf(out, size, "...%s%s", buffer_text(&text) + text.size - (room - 3), hash);
    else
        snprintf(out, size, "%s%s", buffer_text(&text), hash);
}
