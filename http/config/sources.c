#include "http/config/sources.h"

#include "pmu/base/macros.h"

static bool refresh(struct http_source *file)
{
    struct stat old = file->state, *new = &file->state;
    if (stat(file->path, new) < 0)
        *new = (struct stat){0};
    return old.st_dev != new->st_dev || old.st_ino != new->st_ino || old.st_size != new->st_size ||
           old.st_ctim.tv_sec != new->st_ctim.tv_sec || old.st_ctim.tv_nsec != new->st_ctim.tv_nsec;
}

void http_sources_add(struct http_sources *sources, const char *path)
{
    if (!sources || sources->count == COUNT_OF(sources->files))
        return;
    struct http_source *file = &sources->files[sources->count++];
    snprintf(file->path, sizeof(file->path), "%s", path);
    refresh(file);
}

bool http_sources_refresh(struct http_sources *sources)
{
    bool has_changed = false;
    for (size_t i = 0; i < sources->count; i++)
        has_changed |= refresh(&sources->files[i]);
    return has_changed;
}
