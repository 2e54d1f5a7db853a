#include "pmu/report/archive.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pmu/base/clock.h"
#include "pmu/base/file.h"
#include "pmu/report/profile_file.h"
#include "pmu/sample/sources.h"

#define MERGED "merged"
#define UNFINISHED ".unfinished"

#define UNAGED INT64_MIN /* It was found at the start, and the date isn't believed yet. */

/* A minute, and the merged spans: each has steps that a timeline of its length can use, and a file
 * of at most so many minutes' bytes. */
static const struct level {
    int seconds, step_seconds, size;
} levels[] = {{60, 1, 1}, {600, 60, 1}, {3600, 300, 4}};

enum {
    NAME_SIZE = 96,
    /* A machine may boot with a wrong date. By then it has been set, and the files that were found
     * can be aged by it. */
    SETTLING_SECONDS = 600,
    /* Minutes that take less than this are read as they are, in about half a second. */
    QUICK_BYTES = 2 << 20,
    /* By then a span has all its minutes, and they are no longer read from memory. */
    MERGING_AGE = PMU_STORE_SECONDS + 120,
    MERGING_BYTES = 12 << 20, /* Of stacks. */
    BLOCK_BYTES = 4096,
    MOST_LOGGED = 20, /* Of the files that are passed over. */
};

struct file {
    int event, level;
    struct pmu_range range;
    /* A merged file has this many minutes. A minute is numbered if the clock has given several the
     * same date. */
    int number;
    int64_t born; /* In monotonic seconds, or UNAGED. */
    uint64_t bytes;
    bool is_unreadable;
};

/* By event, then by date, with a merged span before its parts. */
struct files {
    struct file *items;
    size_t count;
};

struct pmu_archive {
    struct pmu_archive_options options;
    int folder;
    bool was_taken; /* By another exporter. */
    int64_t opened, next_try;

    pthread_mutex_t lock; /* For what follows. Only the tending thread adds and removes files. */
    struct files files;
    struct error trouble;
    int n_logged;
};

static void say(struct pmu_archive *archive, bool is_warning, const char *format, ...) PRINTF(3, 4);
static void say(struct pmu_archive *archive, bool is_warning, const char *format, ...)
{
    char message[PATH_MAX + sizeof(struct error)];
    FORMAT_ARGUMENTS(message, format);
    archive->options.log(is_warning, message);
}

/* Logs each change. NULL says that all is well. */
static void set_trouble(struct pmu_archive *archive, const struct error *why)
{
    struct error trouble = why ? *why : (struct error){0};
    pthread_mutex_lock(&archive->lock);
    bool is_news = strcmp(archive->trouble.text, trouble.text) != 0;
    archive->trouble = trouble;
    pthread_mutex_unlock(&archive->lock);
    if (is_news && why)
        say(archive, true, "%s (%s)", why->text, why->remedy);
    else if (is_news)
        say(archive, false, "profiles are stored in %s again", archive->options.path);
}

struct error pmu_archive_trouble(struct pmu_archive *archive)
{
    pthread_mutex_lock(&archive->lock);
    struct error trouble = archive->trouble;
    pthread_mutex_unlock(&archive->lock);
    return trouble;
}

static void pass_over(struct pmu_archive *archive, const char *name, const struct error *why)
{
    pthread_mutex_lock(&archive->lock);
    int n_logged = archive->n_logged += archive->n_logged <= MOST_LOGGED;
    pthread_mutex_unlock(&archive->lock);
    if (n_logged <= MOST_LOGGED)
        say(archive, true, "%s/%s is passed over: %s%s%s%s", archive->options.path, name, why->text,
            why->remedy[0] ? "; " : "", why->remedy,
            n_logged == MOST_LOGGED ? ". No more such files are logged" : "");
}

/* ---- Names ---- */

static const char *name_file(const struct file *file, char name[NAME_SIZE])
{
    char date[32], number[16] = "";
    strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){file->range.from}, &(struct tm){0}));
    if (file->number)
        snprintf(number, sizeof(number), "-%d", file->number);
    snprintf(name, NAME_SIZE, "%s%s-%s-%" PRId64 "s%s.pb.gz", file->level ? MERGED "/" : "",
             pmu_sampler_name(file->event), date, pmu_range_seconds(file->range), number);
    return name;
}

static struct pmu_range span_of(int64_t date, int level)
{
    int64_t from = date - date % levels[level].seconds;
    return (struct pmu_range){from, from + levels[level].seconds};
}

static bool contains(struct pmu_range outer, struct pmu_range inner)
{
    return inner.from >= outer.from && inner.until <= outer.until;
}

/* It is one of ours if we would have written it that way. */
static bool parse_name(const char *name, bool is_merged, struct file *file)
{
    struct tm date = {0};
    const char *rest = strchr(name, '-');
    rest = rest ? strptime(rest, "-%4Y%2m%2dT%2H%2M%2SZ-", &date) : NULL;
    if (!rest)
        return false;
    char *end, expected[NAME_SIZE];
    int64_t from = timegm(&date), seconds = strtol(rest, &end, 10);
    if (from < 0 || seconds <= 0 || seconds > levels[COUNT_OF(levels) - 1].seconds)
        return false;
    *file = (struct file){.range = {from, from + seconds}};
    file->number = strncmp(end, "s-", 2) == 0 ? (int)strtol(end + 2, NULL, 10) : 0;
    while (is_merged && levels[file->level].seconds < seconds)
        file->level++;
    if (!contains(span_of(from, file->level), file->range) ||
        (is_merged && (!file->level || seconds != levels[file->level].seconds)))
        return false;
    for (; file->event < PMU_SAMPLERS; file->event++)
        if (strcmp(basename(name_file(file, expected)), name) == 0)
            return true;
    return false;
}

/* ---- The list of files ---- */

static int compare_files(const void *left, const void *right)
{
    const struct file *a = left, *b = right;
    int order = a->event - b->event ?: COMPARE(a->range.from, b->range.from);
    order = order ?: b->level - a->level ?: COMPARE(a->range.until, b->range.until);
    return order ?: COMPARE(a->number, b->number);
}

static bool append(struct files *files, struct file file)
{
    struct file *items = reallocarray(files->items, files->count + 1, sizeof(file));
    if (!items)
        return false;
    items[files->count] = file;
    *files = (struct files){items, files->count + 1};
    return true;
}

static void free_files(struct files *files)
{
    free(files->items);
    *files = (struct files){0};
}

static struct file *find(const struct files *files, const struct file *like)
{
    return files->count ? bsearch(like, files->items, files->count, sizeof(*like), compare_files)
                        : NULL;
}

/* The files from `first` on that are of its event and begin in that span. */
struct parts {
    size_t count; /* Minutes and merged ones. */
    int minutes;
    uint64_t bytes; /* Of the minutes. */
    int64_t oldest, newest;
};

static struct parts find_parts(const struct files *files, const struct file *first,
                               struct pmu_range span)
{
    struct parts parts = {.oldest = INT64_MAX, .newest = INT64_MIN};
    for (const struct file *file = first;
         file < files->items + files->count && file->event == first->event &&
         file->range.from < span.until;
         file++, parts.count++) {
        if (file->level)
            continue;
        parts.minutes++;
        parts.bytes += file->bytes;
        parts.oldest = MIN(parts.oldest, file->born);
        parts.newest = MAX(parts.newest, file->born);
    }
    return parts;
}

static void list_folder(struct pmu_archive *archive, bool is_merged, struct files *files)
{
    int fd = openat(archive->folder, is_merged ? MERGED : ".",
                    O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        file_close(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct file file;
        struct stat status;
        if (entry->d_name[0] == '.' || fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
            S_ISDIR(status.st_mode))
            continue;
        if (S_ISREG(status.st_mode) && parse_name(entry->d_name, is_merged, &file)) {
            file.bytes = roundup(status.st_size, BLOCK_BYTES);
            file.born = UNAGED;
            append(files, file);
        } else if (!is_merged) {
            pass_over(archive, entry->d_name,
                      &(struct error){"it is none of the exporter's files"});
        }
    }
    closedir(folder);
}

/* ---- Opening ---- */

static int fail_to_store(struct pmu_archive *archive, int code, struct error *err)
{
    const char *remedy =
        code == ENOSPC || code == EDQUOT
            ? "make room on its disk, or lower --hotspots.store-size"
            : "--hotspots.store must be a folder that the exporter's user may write";
    return error_system(err, code, remedy, "cannot store profiles in %s", archive->options.path);
}

static int take_folder(struct pmu_archive *archive, struct pmu_instant now, struct error *err)
{
    const char *path = archive->options.path;
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return fail_to_store(archive, errno, err);
    AUTO(file_close) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || faccessat(folder, ".", W_OK, 0) < 0)
        return fail_to_store(archive, errno, err);
    if (flock(folder, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return fail_to_store(archive, errno, err);
        archive->was_taken = true;
        return error_set(err, EWOULDBLOCK, "stop that one, or give each its own --hotspots.store",
                         "another exporter stores profiles in %s, so this one doesn't", path);
    }
    archive->folder = file_take(&folder);
    archive->opened = now.second;
    struct files files = {0};
    list_folder(archive, false, &files);
    list_folder(archive, true, &files);
    if (files.count)
        qsort(files.items, files.count, sizeof(*files.items), compare_files);
    pthread_mutex_lock(&archive->lock);
    archive->files = files;
    pthread_mutex_unlock(&archive->lock);
    return 0;
}

int pmu_archive_open(struct pmu_archive_options options, struct pmu_instant now,
                     struct pmu_archive **out, struct error *err)
{
    assert(options.retention_seconds > 0 && options.max_bytes > 0);
    struct pmu_archive *archive = malloc(sizeof(*archive));
    if (!archive)
        return error_no_memory(err);
    *archive = (struct pmu_archive){options, -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    int rc = take_folder(archive, now, err);
    if (rc == -EACCES || rc == -EPERM || rc == -ENOENT || rc == -ENOTDIR || rc == -ENAMETOOLONG) {
        pmu_archive_close(archive);
        return rc;
    }
    set_trouble(archive, rc < 0 ? err : NULL);
    *out = archive;
    return 0;
}

void pmu_archive_close(struct pmu_archive *archive)
{
    if (!archive)
        return;
    file_close(&archive->folder);
    free_files(&archive->files);
    free(archive);
}

/* ---- Writing ---- */

static int write_whole(int folder, const struct buffer *bytes)
{
    unlinkat(folder, UNFINISHED, 0);
    AUTO(file_close)
    int fd = openat(folder, UNFINISHED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    for (size_t at = 0; fd >= 0 && at < bytes->size;) {
        ssize_t written = write(fd, bytes->data + at, bytes->size - at);
        if (written < 0)
            return -errno;
        at += written;
    }
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

static int write_file(struct pmu_archive *archive, struct file file, const struct buffer *bytes)
{
    char name[NAME_SIZE];
    int folder = archive->folder, rc = bytes->failed ? -ENOMEM : write_whole(folder, bytes);
    if (file.level)
        mkdirat(folder, MERGED, 0700);
    while (!file.level &&
           (find(&archive->files, &file) || !faccessat(folder, name_file(&file, name), F_OK, 0)))
        file.number = MAX(file.number + 1, 2);
    if (!rc && renameat(folder, UNFINISHED, folder, name_file(&file, name)) < 0)
        rc = -errno;
    if (rc < 0) {
        unlinkat(folder, UNFINISHED, 0);
        return rc;
    }
    fsync(folder);
    file.bytes = roundup(bytes->size, BLOCK_BYTES);
    pthread_mutex_lock(&archive->lock);
    struct files *files = &archive->files;
    if (append(files, file)) { /* Or it is found at the next start. */
        struct file *place = files->items + files->count - 1;
        for (; place > files->items && compare_files(place - 1, &file) > 0; place--)
            *place = place[-1];
        *place = file;
    }
    pthread_mutex_unlock(&archive->lock);
    return 0;
}

bool pmu_archive_add(struct pmu_archive *archive, const struct pmu_profile *profile, int64_t second,
                     const struct buffer *file)
{
    if (archive->folder < 0)
        return false;
    int rc =
        write_file(archive, (struct file){profile->event, 0, profile->range, .born = second}, file);
    struct error err;
    if (rc < 0)
        fail_to_store(archive, -rc, &err);
    set_trouble(archive, rc < 0 ? &err : NULL);
    return !rc;
}

/* ---- Reading ---- */

struct reading {
    struct pmu_archive *archive;
    struct pmu_profile *profile;
    const struct pmu_filters *filters;
    struct pmu_detail detail;
};

static int load(struct reading *reading, const struct file *file, const char *name,
                struct pmu_profile *part, struct error *err)
{
    AUTO(buffer_free) struct buffer bytes = {0};
    AUTO(file_close)
    int fd = openat(reading->archive->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int rc = fd < 0 ? -errno : file_read_rest(fd, PMU_MAX_FILE_BYTES, &bytes);
    if (rc < 0)
        return error_system(err, -rc, NULL, "cannot read it");
    rc = pmu_profile_decode(part, bytes.data, bytes.size, reading->detail.max_depth, err);
    if (!rc && (part->event != file->event ||
                pmu_range_seconds(part->range) != pmu_range_seconds(file->range)))
        return error_set(err, EBADMSG, NULL, "it doesn't hold what its name says");
    return rc;
}

/* Returns 0, -ENOMEM, or another error if the file is to blame. */
static int read_file(struct reading *reading, const struct file *file)
{
    struct pmu_archive *archive = reading->archive;
    AUTO(pmu_profile_free) struct pmu_profile part = {0};
    char name[NAME_SIZE];
    struct error err;
    int rc = load(reading, file, name_file(file, name), &part, &err);
    if (!rc)
        return pmu_profile_add(reading->profile, &part, file->range.from, reading->profile->range,
                               reading->filters, reading->detail)
                   ? 0
                   : -ENOMEM;
    if (rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE)
        return -ENOMEM;
    pthread_mutex_lock(&archive->lock);
    struct file *listed = find(&archive->files, file);
    bool is_news = listed && !listed->is_unreadable;
    if (listed)
        listed->is_unreadable = true;
    pthread_mutex_unlock(&archive->lock);
    if (is_news && rc != -ENOENT)
        pass_over(archive, name, &err);
    return rc;
}

static bool copy_overlapping(struct pmu_archive *archive, const struct pmu_profile *profile,
                             struct files *copy)
{
    bool is_whole = true;
    pthread_mutex_lock(&archive->lock);
    array_foreach (file, archive->files.items, archive->files.count)
        if (file->event == profile->event &&
            pmu_range_seconds(pmu_range_overlap(file->range, profile->range)))
            is_whole = is_whole && append(copy, *file);
    pthread_mutex_unlock(&archive->lock);
    return is_whole;
}

int pmu_archive_read(struct pmu_archive *archive, struct pmu_profile *profile, int64_t before,
                     const struct pmu_filters *filters, struct pmu_detail detail,
                     int64_t deadline_ns)
{
    struct reading reading = {archive, profile, filters, detail};
    AUTO(free_files) struct files files = {0};
    if (!copy_overlapping(archive, profile, &files))
        return -ENOMEM;
    bool is_quick =
        !files.count || find_parts(&files, files.items, profile->range).bytes < QUICK_BYTES;
    int n_unreadable = 0;
    for (size_t i = 0; i < files.count; i++) {
        const struct file *file = &files.items[i];
        struct parts parts = {1, .newest = file->born};
        if (file->level) {
            parts = find_parts(&files, file, file->range);
            if (is_quick || parts.minutes != file->number ||
                !contains(profile->range, file->range) ||
                levels[file->level].step_seconds > profile->step_seconds)
                continue;
        }
        if (parts.newest >= before)
            continue;
        if (clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            return -ETIME;
        int rc = read_file(&reading, file);
        if (rc == -ENOMEM)
            return rc;
        if (!rc)
            i += parts.count - 1;
        n_unreadable += rc < 0 && rc != -ENOENT && !file->level;
    }
    return n_unreadable;
}

struct pmu_range pmu_archive_extent(struct pmu_archive *archive, int event)
{
    struct pmu_range extent = {0};
    pthread_mutex_lock(&archive->lock);
    array_foreach (file, archive->files.items, archive->files.count)
        if (file->event == event && !file->level)
            extent = (struct pmu_range){extent.until ? extent.from : file->range.from,
                                        MAX(extent.until, file->range.until)};
    pthread_mutex_unlock(&archive->lock);
    return extent;
}

/* ---- Tending ---- */

static void age_found_files(struct pmu_archive *archive, struct pmu_instant now)
{
    pthread_mutex_lock(&archive->lock);
    array_foreach (file, archive->files.items, archive->files.count)
        if (file->born == UNAGED)
            file->born = MIN(now.second - (now.date - file->range.from), archive->opened - 1);
    pthread_mutex_unlock(&archive->lock);
}

static bool is_too_old(const struct file *file, int64_t born_before)
{
    return file->born != UNAGED && file->born < born_before;
}

static int compare_ages(const void *left, const void *right)
{
    const struct file *a = left, *b = right;
    return COMPARE(a->born, b->born) ?: COMPARE(a->range.from, b->range.from);
}

/* Of the files that have to go, the one that goes last. */
static bool find_last_to_go(struct pmu_archive *archive, int64_t born_before, struct file *last)
{
    const struct files *files = &archive->files;
    uint64_t bytes = 0;
    bool has_old = false;
    array_foreach (file, files->items, files->count) {
        bytes += file->bytes;
        has_old |= is_too_old(file, born_before);
    }
    if (!has_old && bytes <= archive->options.max_bytes)
        return false;
    AUTO(free_files) struct files by_age = {calloc(files->count, sizeof(*last)), files->count};
    if (!by_age.items)
        return false;
    memcpy(by_age.items, files->items, files->count * sizeof(*last));
    qsort(by_age.items, by_age.count, sizeof(*last), compare_ages);
    *last = by_age.items[0];
    array_foreach (file, by_age.items, by_age.count) {
        if (!is_too_old(file, born_before) && bytes <= archive->options.max_bytes)
            break;
        bytes -= file->bytes;
        *last = *file;
    }
    return true;
}

/* The oldest go, and merged spans that no longer match their minutes. */
static void delete_files(struct pmu_archive *archive, int64_t born_before)
{
    AUTO(free_files) struct files doomed = {0};
    struct files *files = &archive->files;
    struct file last;
    pthread_mutex_lock(&archive->lock);
    bool has_last = find_last_to_go(archive, born_before, &last);
    size_t kept = 0;
    array_foreach (file, files->items, files->count) {
        bool goes = has_last && compare_ages(file, &last) <= 0;
        if (file->level)
            goes |=
                file->is_unreadable || find_parts(files, file, file->range).minutes != file->number;
        if (!goes || !append(&doomed, *file))
            files->items[kept++] = *file;
    }
    files->count = kept;
    pthread_mutex_unlock(&archive->lock);
    char name[NAME_SIZE];
    array_foreach (file, doomed.items, doomed.count)
        unlinkat(archive->folder, name_file(file, name), 0);
}

/* An event's first span is left alone, as its minutes go one by one. */
static bool find_unmerged(const struct files *files, int level, struct pmu_instant before,
                          struct file *merged)
{
    for (size_t i = 0; i < files->count;) {
        const struct file *file = &files->items[i];
        struct pmu_range span = span_of(file->range.from, level);
        if (file->level > level) {
            i++;
            continue;
        }
        struct parts parts = find_parts(files, file, span);
        bool is_first = !i || file[-1].event != file->event;
        *merged = (struct file){file->event, level, span, parts.minutes, parts.oldest};
        if (!is_first && file->level < level && parts.minutes > 1 && parts.newest < before.second &&
            span.until <= before.date)
            return true;
        i += parts.count;
    }
    return false;
}

static int merge(struct pmu_archive *archive, struct file merged)
{
    const struct level *level = &levels[merged.level];
    AUTO(pmu_profile_free) struct pmu_profile profile;
    AUTO(buffer_free) struct buffer bytes = {0};
    if (!pmu_profile_init(&profile, merged.event, merged.range, level->step_seconds, MERGING_BYTES))
        return -ENOMEM;
    int rc = pmu_archive_read(archive, &profile, INT64_MAX, &(struct pmu_filters){0},
                              PMU_ALL_DETAIL, INT64_MAX);
    size_t size = level->size * pmu_sample_sources[merged.event].stored_bytes_per_minute;
    /* A file takes at least a fortieth of its stacks' memory. */
    if (rc < 0 || !pmu_profile_thin(&profile, 20 * size, 20 * size, NULL))
        return -ENOMEM;
    pmu_profile_encode(&profile, size, NULL, &bytes);
    return write_file(archive, merged, &bytes);
}

bool pmu_archive_tend(struct pmu_archive *archive, struct pmu_instant now)
{
    if (archive->folder < 0) {
        struct error err;
        int rc = take_folder(archive, now, &err);
        set_trouble(archive, rc < 0 ? &err : NULL);
        return !rc && archive->was_taken;
    }
    int64_t retention = archive->options.retention_seconds;
    if (now.second - archive->opened >= MIN(retention, SETTLING_SECONDS))
        age_found_files(archive, now);
    delete_files(archive, now.second - retention);
    struct pmu_instant merge_before = {now.date - MERGING_AGE, now.second - MERGING_AGE};
    struct file merged;
    for (int level = 1; level < (int)COUNT_OF(levels) && now.second >= archive->next_try; level++) {
        pthread_mutex_lock(&archive->lock);
        bool is_due = find_unmerged(&archive->files, level, merge_before, &merged);
        pthread_mutex_unlock(&archive->lock);
        if (is_due)
            archive->next_try = now.second + (merge(archive, merged) < 0 ? levels[0].seconds : 1);
    }
    return false;
}
