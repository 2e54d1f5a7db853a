#include "pmu/report/dictionary.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

/* The overhead is of a tree's node, a pointer and what malloc() adds. */
enum { MAX_BYTES = 24 << 20, OVERHEAD = 64 };

struct text {
    uint32_t id;
    uint32_t in_cluster; /* Of a cgroup's path: the id of another text. */
    char bytes[];
};

static const struct pmu_location unknown = {"[unknown]"};

static size_t count(const struct buffer *pointers)
{
    return pointers->size / sizeof(void *) + 1;
}

static void *item(const struct buffer *pointers, uint64_t id)
{
    return ((void **)pointers->data)[id - 1];
}

/* Memory that the list owns, and whose id is count(list) - 1. NULL if there is no room. */
static void *allocate(struct pmu_dictionary *names, struct buffer *list, size_t size)
{
    void *memory = names->bytes + size <= MAX_BYTES ? malloc(size) : NULL;
    size_t wanted = list->size + sizeof(memory);
    /* A buffer that fails to grow would drop the pointers that it has. */
    if (memory && wanted > list->capacity) {
        char *data = realloc(list->data, 2 * wanted);
        if (data)
            *list = (struct buffer){data, list->size, 2 * wanted};
    }
    if (!memory || wanted > list->capacity) {
        free(memory);
        names->lacked_room = true;
        return NULL;
    }
    memcpy(list->data + list->size, &memory, sizeof(memory));
    list->size = wanted;
    names->bytes += size + OVERHEAD;
    return memory;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *pmu_dictionary_add_text(struct pmu_dictionary *names, const char *text)
{
    if (!text || !*text)
        return NULL;
    void **found = tfind(text, &names->text_tree, compare_texts);
    if (found)
        return *found;
    size_t size = strlen(text) + 1;
    struct text *copy = allocate(names, &names->texts, sizeof(*copy) + size);
    if (!copy)
        return NULL;
    *copy = (struct text){count(&names->texts) - 1};
    /* If the tree can't take it, it is merely kept again next time. */
    tsearch(memcpy(copy->bytes, text, size), &names->text_tree, compare_texts);
    return copy->bytes;
}

static int compare_pointers(const void *a, const void *b)
{
    return COMPARE((uintptr_t)a, (uintptr_t)b);
}

/* Each text is kept once, so their addresses are enough. */
static int compare_locations(const void *left, const void *right)
{
    const struct pmu_location *a = left, *b = right;
    int order = COMPARE(a->offset, b->offset) ?: COMPARE(a->address, b->address);
    order = order ?: compare_pointers(a->function, b->function) ?: COMPARE(a->line, b->line);
    order = order ?: compare_pointers(a->inlined_into, b->inlined_into);
    order = order ?: compare_pointers(a->module, b->module) ?: compare_pointers(a->file, b->file);
    order = order ?: compare_pointers(a->build_id, b->build_id);
    order = order ?: compare_pointers(a->note, b->note) ?: COMPARE(a->start_line, b->start_line);
    order = order ?: COMPARE(a->module_key, b->module_key) ?: compare_pointers(a->field, b->field);
    order = order ?: COMPARE(a->data_kind, b->data_kind);
    return order ?: a->has_address - b->has_address ?: a->is_pending - b->is_pending;
}

const struct pmu_location *pmu_dictionary_add_location(struct pmu_dictionary *names,
                                                       const struct pmu_location *like)
{
    void **found = tfind(like, &names->location_tree, compare_locations);
    if (found)
        return *found;
    struct pmu_location *copy = NULL;
    if (like->module || like->is_pending)
        copy = allocate(names, &names->locations, sizeof(*copy));
    if (!copy)
        return &unknown;
    *copy = *like;
    copy->id = count(&names->locations) - 1;
    tsearch(copy, &names->location_tree, compare_locations);
    return copy;
}

uint32_t pmu_text_id(const char *text)
{
    return text ? ((const struct text *)(const void *)(text - sizeof(struct text)))->id : 0;
}

uint32_t pmu_dictionary_add_cgroup(struct pmu_dictionary *names, struct pmu_cgroup cgroup)
{
    uint32_t id = pmu_text_id(pmu_dictionary_add_text(names, cgroup.path));
    struct text *path = id && cgroup.in_cluster ? item(&names->texts, id) : NULL;
    if (path)
        path->in_cluster = pmu_text_id(pmu_dictionary_add_text(names, cgroup.in_cluster));
    return id;
}

struct pmu_cgroup pmu_dictionary_cgroup(const struct pmu_dictionary *names, uint64_t id)
{
    const struct text *path = id ? item(&names->texts, id) : NULL;
    return path ? (struct pmu_cgroup){path->bytes, pmu_dictionary_text(names, path->in_cluster)}
                : (struct pmu_cgroup){0};
}

size_t pmu_dictionary_count_texts(const struct pmu_dictionary *names)
{
    return count(&names->texts);
}

size_t pmu_dictionary_count_locations(const struct pmu_dictionary *names)
{
    return count(&names->locations);
}

const char *pmu_dictionary_text(const struct pmu_dictionary *names, uint64_t id)
{
    return id ? ((const struct text *)item(&names->texts, id))->bytes : NULL;
}

const struct pmu_location *pmu_dictionary_location(const struct pmu_dictionary *names, uint64_t id)
{
    const struct pmu_location *location = id ? item(&names->locations, id) : &unknown;
    return location->module || location->is_pending ? location : &unknown;
}

static void leave(void *listed)
{
    (void)listed;
}

struct pmu_location *pmu_dictionary_edit(struct pmu_dictionary *names, uint64_t id)
{
    tdestroy(names->location_tree, leave);
    names->location_tree = NULL;
    return item(&names->locations, id);
}

static void free_list(struct buffer *list, void *tree)
{
    tdestroy(tree, leave);
    for (size_t id = 1; id < count(list); id++)
        free(item(list, id));
    buffer_free(list);
}

void pmu_dictionary_free(struct pmu_dictionary *names)
{
    free_list(&names->texts, names->text_tree);
    free_list(&names->locations, names->location_tree);
    *names = (struct pmu_dictionary){0};
}

void pmu_location_add_name(struct buffer *out, const struct pmu_location *location,
                           bool with_offset)
{
    const char *module = basename(location->module);
    if (location->function)
        buffer_puts(out, location->function);
    else if (with_offset && location->has_address)
        buffer_printf(out, "%s+0x%" PRIx64, module, location->address);
    else
        buffer_printf(out, module[0] == '[' ? "%s" : "[%s]", module);
}

const char *const pmu_data_kind_names[PMU_DATA_KINDS] = {[PMU_NOT_DATA] = "",
                                                         [PMU_DATA_UNKNOWN] = "unknown",
                                                         [PMU_DATA_VARIABLE] = "variable",
                                                         [PMU_DATA_HEAP] = "heap",
                                                         [PMU_DATA_STACK] = "stack",
                                                         [PMU_DATA_FILE] = "file",
                                                         [PMU_DATA_ANONYMOUS] = "anonymous",
                                                         [PMU_DATA_KERNEL] = "kernel"};

bool pmu_location_is_truncation(const struct pmu_location *location)
{
    return strcmp(location->module, "[truncated]") == 0;
}

bool pmu_module_has_addresses(const char *module)
{
    static const char *const stand_ins[] = {"[unknown]", "[kernel]", "[truncated]", "[guest]"};
    array_foreach (name, stand_ins, COUNT_OF(stand_ins))
        if (strcmp(module, *name) == 0)
            return false;
    return true;
}
