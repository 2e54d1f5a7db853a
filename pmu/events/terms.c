#include "pmu/events/terms.h"

#include <ctype.h>
#include <stdlib.h>

#include "pmu/base/parse.h"
#include "pmu/events/modifiers.h"

static const char syntax_remedy[] = "write terms as in cpu/event=0xd1,umask=0x01/";
static const char name_letters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:";
static const char *const config_names[] = {"config", "config1", "config2"};

/* perf's own terms, which don't change what is counted. */
static const char *const text_terms[] = {"name", "metric-id", "call-graph", "branch_type"};
static const char *const sampling_terms[] = {"period",     "freq",      "time",
                                             "stack-size", "max-stack", "inherit",
                                             "no-inherit", "overwrite", "no-overwrite"};

struct term {
    char name[128];
    uint64_t value;
    bool has_value;
    const char *text; /* Its value, if that is no number; not terminated. */
    size_t length;
};

/* A catalog's events use the same few terms. */
static _Thread_local struct pmu_term_cache *cache;

void pmu_terms_use_cache(struct pmu_term_cache *chosen)
{
    cache = chosen;
}

/* As file_read_text(). `folder` is empty, or ends in a slash. */
static int read_sysfs(const struct pmu_paths *paths, const char *pmu, const char *folder,
                      const char *name, char text[PMU_TERM_TEXT_SIZE])
{
    array_foreach (file, cache ? cache->files : NULL, cache ? cache->count : 0) {
        if (!strcmp(file->name, name) && !strcmp(file->pmu, pmu) && !strcmp(file->folder, folder)) {
            memcpy(text, file->text, strlen(file->text) + 1);
            return 0;
        }
    }
    int rc = file_read_text(text, PMU_TERM_TEXT_SIZE, PMU_DEVICE_DIR "/%s%s", paths->sysfs, pmu,
                            folder, name);
    struct pmu_term_file *kept =
        cache && cache->count < COUNT_OF(cache->files) ? &cache->files[cache->count] : NULL;
    if (!rc && kept && memccpy(kept->pmu, pmu, 0, sizeof(kept->pmu)) &&
        memccpy(kept->name, name, 0, sizeof(kept->name)) &&
        memccpy(kept->text, text, 0, sizeof(kept->text))) {
        kept->folder = folder;
        cache->count++;
    }
    return rc;
}

struct target {
    const struct pmu_paths *paths;
    const char *pmu;
    struct pmu_code *code;
};

/* Returns where it ends, or NULL if a quote isn't closed. */
static const char *read_text(const char *at, struct term *term)
{
    bool quoted = *at == '\'' || *at == '"';
    const char *end = quoted ? strchr(at + 1, *at) : at + strcspn(at, ",/");
    if (!end)
        return NULL;
    term->text = at + quoted;
    term->length = end - term->text;
    return end + quoted;
}

/* Reads one term and the comma after it. */
static int next_term(const char **text, struct term *term, struct error *err)
{
    const char *at = *text + strspn(*text, " ");
    size_t length = strspn(at, name_letters);
    *term = (struct term){.value = 1, .has_value = at[length] == '='};
    if (!length || *at == '.' || length >= sizeof(term->name))
        return error_set(err, EINVAL, syntax_remedy, "expected a term's name at \"%.40s\"", at);
    memcpy(term->name, at, length);
    at += length;
    if (term->has_value && parse_choice(term->name, text_terms, COUNT_OF(text_terms)) >= 0) {
        at = read_text(at + 1, term);
        if (!at)
            return error_set(err, EINVAL, "add the closing quote", "%s has no end", term->name);
    } else if (term->has_value) {
        char *end;
        errno = 0;
        at++;
        term->value = strtoull(at, &end, strncasecmp(at, "0x", 2) ? 10 : 16);
        if (!isdigit((unsigned char)*at) || errno)
            return error_set(err, EINVAL, syntax_remedy, "%s needs a 64-bit number", term->name);
        at = end;
    }
    at += strspn(at, " ");
    if (*at && (*at != ',' || !at[1]))
        return error_set(err, EINVAL, syntax_remedy, "unexpected \"%.40s\" after %s", at,
                         term->name);
    *text = at + (*at == ',');
    return 0;
}

static bool is_ignored(const struct term *term)
{
    return term->text || parse_choice(term->name, sampling_terms, COUNT_OF(sampling_terms)) >= 0 ||
           (!strcmp(term->name, "percore") && !term->value);
}

/* `format` reads like "config:0-7,32-35": the bits that the value is spread over. */
static int place_bits(const struct target *target, const struct term *term, char *format,
                      struct error *err)
{
    struct cpuset bits;
    int index = parse_choice(strsep(&format, ":"), config_names, COUNT_OF(config_names));
    if (index < 0 || !format || cpuset_parse(format, &bits, err) < 0 || cpuset_next(&bits, 63) >= 0)
        return error_set(err, EOPNOTSUPP, NULL, "the format of %s's term %s is not understood",
                         target->pmu, term->name);
    uint64_t value = term->value, *config = &target->code->config[index];
    cpuset_foreach (bit, &bits) {
        *config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
        value >>= 1;
    }
    if (value)
        return error_set(err, EINVAL, "use a smaller value", "%s=%#jx doesn't fit in %d bits",
                         term->name, (uintmax_t)term->value, cpuset_count(&bits));
    return 0;
}

/* Without a target, it only checks the syntax. */
static int apply_all(const struct target *target, const char *terms, bool in_alias,
                     struct error *err);

static int apply(const struct target *target, const struct term *term, bool in_alias,
                 struct error *err)
{
    const char *sysfs = target->paths->sysfs, *pmu = target->pmu;
    char text[PMU_TERM_TEXT_SIZE];
    if (is_ignored(term))
        return 0;
    if (!strcmp(term->name, "percore")) /* It is refused as the modifier is. */
        return pmu_modifiers_add(&(struct pmu_modifiers){0}, term->name, err);
    int index = parse_choice(term->name, config_names, COUNT_OF(config_names));
    if (index >= 0) {
        target->code->config[index] = term->value;
        return 0;
    }
    int rc = read_sysfs(target->paths, pmu, "format/", term->name, text);
    if (!rc)
        return place_bits(target, term, text, err);
    if (rc == -ENOENT && !term->has_value && !in_alias)
        rc =
            file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/events/%s", sysfs, pmu, term->name);
    if (!rc)
        return apply_all(target, text, true, err);
    if (rc != -ENOENT)
        return error_system(err, -rc, NULL, "cannot read %s's term %s", pmu, term->name);
    error_set(err, EOPNOTSUPP, NULL, "the PMU %s has no term or event \"%s\"", pmu, term->name);
    error_remedy(err, "see format/ and events/ in " PMU_DEVICE_DIR, sysfs, pmu);
    return -EOPNOTSUPP;
}

static int apply_all(const struct target *target, const char *terms, bool in_alias,
                     struct error *err)
{
    struct term term;
    int rc;
    do {
        rc = next_term(&terms, &term, err);
        if (!rc && target)
            rc = apply(target, &term, in_alias, err);
    } while (!rc && *terms);
    return rc;
}

int pmu_terms_check(const char *terms, struct error *err)
{
    return apply_all(NULL, terms, false, err);
}

bool pmu_terms_are_ignored(const char *terms)
{
    struct term term;
    struct error ignored;
    while (*terms)
        if (next_term(&terms, &term, &ignored) < 0 || !is_ignored(&term))
            return false;
    return true;
}

bool pmu_terms_have(const char *terms, const char *name)
{
    struct term term;
    struct error ignored;
    while (*terms && !next_term(&terms, &term, &ignored))
        if (!strcmp(term.name, name))
            return true;
    return false;
}

static bool lists(const struct pmu_paths *paths, const char *pmu, const char *folder,
                  const char *name)
{
    char text[16];
    return file_read_text(text, sizeof(text), PMU_DEVICE_DIR "/%s/%s", paths->sysfs, pmu, folder,
                          name) != -ENOENT;
}

void pmu_terms_take_name(const struct pmu_paths *paths, const char *pmu, char *terms, char *name)
{
    struct term term, found = {0};
    struct error ignored;
    size_t start = 0, end = 0;
    for (const char *at = terms; *at;) {
        size_t offset = at - terms;
        if (next_term(&at, &term, &ignored) < 0 || !strcmp(term.name, "config") ||
            (!term.has_value && lists(paths, pmu, "events", term.name)))
            return;
        if (term.has_value && !strcmp(term.name, "event"))
            return;
        if (end || term.has_value || is_ignored(&term) || lists(paths, pmu, "format", term.name))
            continue;
        found = term;
        start = offset;
        end = at - terms;
    }
    if (!end)
        return;
    memcpy(name, found.name, strlen(found.name) + 1);
    start -= start && !terms[end]; /* The comma before the last term. */
    memmove(terms + start, terms + end, strlen(terms + end) + 1);
}

size_t pmu_terms_name(const char *terms, const char **name)
{
    struct term term;
    struct error ignored;
    /* The last term ends at a slash, which counts as an error here. */
    for (int rc = 0; !rc && *terms;) {
        rc = next_term(&terms, &term, &ignored);
        if (term.text && !strcmp(term.name, "name")) {
            *name = term.text;
            return term.length;
        }
    }
    return 0;
}

int pmu_terms_encode(const struct pmu_paths *paths, const char *pmu, const char *terms,
                     struct pmu_code *code, struct error *err)
{
    char text[PMU_TERM_TEXT_SIZE];
    uint64_t type;
    if (read_sysfs(paths, pmu, "", "type", text) < 0 || !parse_unsigned(text, UINT32_MAX, &type))
        return error_set(err, EOPNOTSUPP, "load its driver; virtual machines seldom have it",
                         "the kernel lists no PMU \"%s\"", pmu);
    code->type = (uint32_t)type;
    return apply_all(&(struct target){paths, pmu, code}, terms, false, err);
}
