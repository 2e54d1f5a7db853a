#include "pmu/symbols/debug_files.h"

#include <limits.h>

#include "pmu/symbols/files.h"

#define DEBUG_FOLDER "/usr/lib/debug"

/* Where a separate debug file may be, best first. */
struct candidates {
    size_t count;
    char paths[4][PATH_MAX];
};

#define add_candidate(list, ...) snprintf((list)->paths[(list)->count++], PATH_MAX, __VA_ARGS__)

static void add_by_build_id(struct candidates *list, const char *id)
{
    if (strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")])
        add_candidate(list, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2);
}

void pmu_debug_files_close(struct pmu_debug_files *files)
{
    while (files->count)
        file_close(&files->fds[--files->count]);
}

/* -EINVAL if it isn't the file that the helper wants. */
static int offer_one(struct helper_connection *helper, enum helper_operation operation, int found,
                     struct error *err)
{
    AUTO(file_close) int fd = found < 0 ? -1 : pmu_file_open_elf(found);
    return fd < 0 ? -EINVAL : helper_tell(helper, operation, 0, fd, err);
}

/* The helper takes the first that matches. */
static int offer(struct helper_connection *helper, enum helper_operation operation,
                 const struct pmu_module_file *code, const struct candidates *list,
                 struct pmu_debug_files *taken, struct error *err)
{
    int rc = -EINVAL;
    for (size_t i = 0; rc == -EINVAL && list->count && i < code->debug_files.count; i++)
        rc = offer_one(helper, operation, code->debug_files.fds[i], err);
    for (size_t i = 0; rc == -EINVAL && i < list->count * PMU_CODE_ROOTS; i++) {
        int root = code->roots[i % PMU_CODE_ROOTS];
        int found = root < 0 ? -1 : pmu_file_find(root, list->paths[i / PMU_CODE_ROOTS]);
        rc = offer_one(helper, operation, found, err);
        if (!rc && taken && taken->count < PMU_DEBUG_FILES)
            taken->fds[taken->count++] = found;
        else
            file_close(&found);
    }
    return rc == -EINVAL ? 0 : rc;
}

int offer_debug_file(struct helper_connection *helper, const struct pmu_module_file *code,
                     struct pmu_debug_files *taken, struct error *err)
{
    struct candidates list = {0};
    add_by_build_id(&list, helper_next_field(helper));
    const char *link = helper_next_field(helper), *slash = strrchr(code->path, '/');
    if (*link && !strchr(link, '/') && slash) {
        int folder = (int)(slash - code->path);
        add_candidate(&list, "%.*s/%s", folder, code->path, link);
        add_candidate(&list, "%.*s/.debug/%s", folder, code->path, link);
        add_candidate(&list, DEBUG_FOLDER "%.*s/%s", folder, code->path, link);
    }
    return offer(helper, HELPER_OFFER_DEBUG_FILE, code, &list, taken, err);
}

int offer_shared_file(struct helper_connection *helper, const struct pmu_module_file *code,
                      struct pmu_debug_files *taken, struct error *err)
{
    struct candidates list = {0};
    add_by_build_id(&list, helper_next_field(helper));
    const char *shared = strstr(helper_next_field(helper), "/.dwz/");
    if (shared && !strstr(shared, "/../"))
        add_candidate(&list, DEBUG_FOLDER "%s", shared);
    return offer(helper, HELPER_OFFER_SHARED_FILE, code, &list, taken, err);
}
