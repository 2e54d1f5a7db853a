#include "pmu/report/history.h"

#include <malloc.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "pmu/base/clock.h"
#include "pmu/machine/kernel.h"
#include "pmu/profile/borrowed.h"
#include "pmu/report/naming.h"
#include "pmu/report/profile_file.h"

/* With the minute itself and its settling, a kill loses less than two minutes. */
#define NAMING_NS (40 * NS_PER_SECOND)
#define LAST_NAMING_NS (6 * NS_PER_SECOND) /* Docker kills after 10 s. */

enum {
    MINUTE = 60,
    MAX_MINUTES = 16, /* A clock that steps makes short ones. */
    TAKEN_BYTES = 8 << 20,
    LIVE_BYTES = 4 << 20,
    RETRY_SECONDS = 10,
};

struct minute {
    _Atomic int users;
    int64_t first; /* Among the recorder's seconds. */
    struct pmu_profile profile;
    struct buffer file; /* Until it is stored. Only the history's thread uses it. */
};

/* Oldest first. */
struct minutes {
    size_t count;
    struct minute *items[MAX_MINUTES];
};

struct pmu_history {
    struct pmu_namer namer;
    struct pmu_archive *archive; /* May be NULL. */
    pthread_t thread;
    bool has_thread;
    sem_t stop;
    int64_t next_try;

    /* Changed under the profiler's lock, and only by the history's thread. */
    struct minutes minutes[PMU_SAMPLERS];
};

static void release(struct minute *minute)
{
    if (!minute || atomic_fetch_sub(&minute->users, 1) > 1)
        return;
    pmu_profile_free(&minute->profile);
    buffer_free(&minute->file);
    free(minute);
}

static void release_all(struct minutes *minutes)
{
    while (minutes->count)
        release(minutes->items[--minutes->count]);
}

static int64_t end_of(const struct minute *minute)
{
    return minute->first + pmu_range_seconds(minute->profile.range);
}

/* Leaves room for one more. */
static void forget_before(struct minutes *minutes, int64_t second)
{
    while (minutes->count == MAX_MINUTES ||
           (minutes->count && end_of(minutes->items[0]) <= second)) {
        release(minutes->items[0]);
        memmove(minutes->items, minutes->items + 1, --minutes->count * sizeof(*minutes->items));
    }
}

static struct pmu_instant instant_now(struct pmu_profiler *profiler)
{
    int64_t second = pmu_store_second(pmu_profiler_lock(profiler)->stores, kernel_now_ns());
    int64_t date = pmu_profiler_epoch(profiler) + second;
    pmu_profiler_unlock(profiler);
    return (struct pmu_instant){date, second};
}

/* ---- Naming minutes ---- */

/* The oldest minute that is over, or that has begun by `stop_ns` unless that is 0. NULL if there is
 * none. */
static struct minute *take_minute(struct pmu_profiler *profiler, int event, int64_t stop_ns)
{
    struct pmu_recorder *recorder = pmu_profiler_lock(profiler);
    const struct pmu_store *store = &recorder->stores[event];
    int64_t first = store->first_second, from = pmu_profiler_epoch(profiler) + first;
    int64_t over = stop_ns ? pmu_store_second(store, stop_ns) + 1
                           : pmu_store_second(store, pmu_profiler_settled_ns(profiler, event));
    int64_t seconds = MINUTE - from % MINUTE;
    if (stop_ns)
        seconds = MIN(seconds, over - first);
    struct minute *minute =
        seconds > 0 && first + seconds <= over ? calloc(1, sizeof(*minute)) : NULL;
    if (minute) {
        *minute = (struct minute){1, first};
        struct pmu_profile *profile = &minute->profile;
        if (!pmu_profile_init(profile, event, (struct pmu_range){from, from + seconds}, 1,
                              TAKEN_BYTES) ||
            !pmu_take_samples(profile, recorder, first, &(struct pmu_filters){0}, PMU_ALL_DETAIL)) {
            release(minute);
            minute = NULL;
        }
    }
    pmu_profiler_unlock(profiler);
    return minute;
}

/* A hardware event that the machine lacks looks like one without samples. */
static bool is_worth_storing(const struct pmu_profile *profile)
{
    bool is_recorded = false;
    array_foreach (coverage, profile->coverage, profile->n_steps)
        is_recorded |= coverage->of[PMU_RECORDED] > 0;
    return profile->stacks.size || (is_recorded && !pmu_sample_sources[profile->event].is_hardware);
}

/* Lines can take long to find. So they get half of the time up to `end_ns`, names alone a quarter,
 * and the rest is left for other minutes. */
static bool finish_minute(struct pmu_history *history, struct minute *minute, int64_t end_ns)
{
    struct pmu_namer *namer = &history->namer;
    int64_t quarter_ns = (end_ns - kernel_now_ns()) / 4;
    struct pmu_profile *profile = &minute->profile;
    struct pmu_sample_counts *counts =
        (struct pmu_sample_counts *)pmu_profiler_counts(namer->profiler, 0);
    size_t kept_bytes = pmu_sample_sources[profile->event].bytes_per_second * MINUTE / 3;
    if (!pmu_finish_taking(profile, PMU_ALL_DETAIL, kept_bytes, counts) ||
        !pmu_name_locations(profile, namer, true, end_ns - 2 * quarter_ns) ||
        !pmu_name_locations(profile, namer, false, end_ns - quarter_ns) ||
        pmu_symbolizer_is_cancelled(namer->symbolizer))
        return false;
    if (pmu_sample_sources[profile->event].has_data &&
        !pmu_profile_thin(profile, kept_bytes, kept_bytes, counts))
        return false;
    if (history->archive && is_worth_storing(profile))
        pmu_profile_encode(profile, pmu_sample_sources[profile->event].stored_bytes_per_minute,
                           counts, &minute->file);
    return !minute->file.failed;
}

/* One step moves its seconds from the recorder to the list. */
static void publish(struct pmu_history *history, struct minute *minute)
{
    int event = minute->profile.event;
    struct minutes *minutes = &history->minutes[event];
    pmu_recorder_expire(pmu_profiler_lock(history->namer.profiler), event, end_of(minute));
    forget_before(minutes, end_of(minute) - PMU_STORE_SECONDS);
    minutes->items[minutes->count++] = minute;
    pmu_profiler_unlock(history->namer.profiler);
}

/* What the disk doesn't take is tried again for as long as it is in memory. */
static bool store_minutes(struct pmu_history *history)
{
    array_foreach (minutes, history->minutes, PMU_SAMPLERS) {
        array_foreach (each, minutes->items, minutes->count) {
            struct minute *minute = *each;
            if (minute->file.size &&
                !pmu_archive_add(history->archive, &minute->profile, minute->first, &minute->file))
                return false;
            buffer_free(&minute->file);
        }
    }
    return true;
}

static void name_minutes(struct pmu_history *history, bool is_last)
{
    struct pmu_namer *namer = &history->namer;
    int64_t start_ns = kernel_now_ns();
    bool has_named = false;
    for (int i = 0; i < PMU_SAMPLERS; i++) {
        int event = (PMU_TIME + i) % PMU_SAMPLERS; /* The one that most people ask for is first. */
        for (struct minute *minute;
             (minute = take_minute(namer->profiler, event, is_last ? start_ns : 0));) {
            if (!finish_minute(history, minute,
                               start_ns + (is_last ? LAST_NAMING_NS : NAMING_NS))) {
                release(minute);
                break;
            }
            publish(history, minute);
            has_named = true;
        }
    }
    int64_t second = start_ns / NS_PER_SECOND;
    if ((is_last || second >= history->next_try) && !store_minutes(history))
        history->next_try = second + RETRY_SECONDS;
    if (has_named)
        malloc_trim(0);
}

/* At the start, and where another exporter has stored all that came before. */
static void begin_at(struct pmu_history *history, int64_t second)
{
    struct pmu_recorder *recorder = pmu_profiler_lock(history->namer.profiler);
    for (int event = 0; event < PMU_SAMPLERS; event++) {
        pmu_recorder_expire(recorder, event, second);
        release_all(&history->minutes[event]);
    }
    pmu_profiler_unlock(history->namer.profiler);
}

static void *run(void *context)
{
    struct pmu_history *history = context;
    struct pmu_namer *namer = &history->namer;
    for (;;) {
        int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_SECOND;
        if (sem_clockwait(&history->stop, CLOCK_MONOTONIC, TIMESPEC(until_ns)) == 0)
            return NULL;
        struct pmu_instant now = instant_now(namer->profiler);
        if (history->archive && pmu_archive_tend(history->archive, now))
            begin_at(history, now.second);
        name_minutes(history, false);
        if (pthread_mutex_trylock(&namer->lock) == 0) {
            pmu_borrowed_close_in(namer->profiler, namer->symbolizer);
            pthread_mutex_unlock(&namer->lock);
        }
    }
}

int pmu_history_start(struct pmu_profiler *profiler, struct pmu_symbolizer *symbolizer,
                      struct pmu_archive_options options, struct pmu_history **out,
                      struct error *err)
{
    struct pmu_history *history = malloc(sizeof(*history));
    if (!history)
        return error_no_memory(err);
    *history = (struct pmu_history){{profiler, symbolizer, PTHREAD_MUTEX_INITIALIZER}};
    sem_init(&history->stop, 0, 0);
    struct pmu_instant now = instant_now(profiler);
    begin_at(history, now.second);
    int rc = options.path ? pmu_archive_open(options, now, &history->archive, err) : 0;
    int code = rc < 0 ? 0 : pthread_create(&history->thread, NULL, run, history);
    if (code)
        rc = error_system(err, code, NULL, "cannot start the thread that names profiles");
    history->has_thread = !rc;
    if (rc < 0)
        pmu_history_stop(history);
    else
        *out = history;
    return rc;
}

void pmu_history_stop(struct pmu_history *history)
{
    if (!history)
        return;
    if (history->has_thread) {
        sem_post(&history->stop);
        pthread_join(history->thread, NULL);
    }
    if (history->archive && history->has_thread) {
        pmu_symbolizer_resume(history->namer.symbolizer);
        pmu_profiler_flush(history->namer.profiler);
        name_minutes(history, true);
    }
    array_foreach (minutes, history->minutes, PMU_SAMPLERS)
        release_all(minutes);
    pmu_archive_close(history->archive);
    free(history);
}

/* ---- Reading ---- */

static int64_t first_in_memory(const struct minutes *minutes, const struct pmu_store *store)
{
    return minutes->count ? minutes->items[0]->first : store->first_second;
}

struct pmu_window pmu_history_window(struct pmu_history *history, int event,
                                     struct pmu_period period)
{
    struct pmu_profiler *profiler = history->namer.profiler;
    const struct pmu_store *store = &pmu_profiler_lock(profiler)->stores[event];
    int64_t epoch = pmu_profiler_epoch(profiler), end_ns = pmu_profiler_end_ns(profiler, event);
    int64_t last = pmu_store_second(store, end_ns), now = epoch + last + 1;
    double to_come = (double)(pmu_store_start_ns(store, last + 1) - end_ns) / NS_PER_SECOND;
    struct pmu_range all = {epoch + first_in_memory(&history->minutes[event], store), now};
    array_foreach (minute, history->minutes[event].items, history->minutes[event].count)
        all = (struct pmu_range){MIN(all.from, (*minute)->profile.range.from),
                                 MAX(all.until, (*minute)->profile.range.until)};
    pmu_profiler_unlock(profiler);

    struct pmu_window window = {.is_recent = !period.range.from && !period.range.until,
                                .has_store = history->archive};
    if (history->archive) {
        struct pmu_range stored = pmu_archive_extent(history->archive, event);
        if (stored.until)
            all = (struct pmu_range){MIN(all.from, stored.from), MAX(all.until, stored.until)};
        window.trouble = pmu_archive_trouble(history->archive);
    }
    window.oldest = all.from;
    int64_t until = period.range.until ? MIN(period.range.until, all.until) : now;
    int64_t from = period.range.from ?: (period.range.until ?: now - 1) - period.seconds;
    window.range = (struct pmu_range){MAX(from, 0), MAX(until, from + 1)};
    to_come = window.range.until == now ? to_come : 0;
    double span = MIN((double)pmu_range_seconds(window.range) - to_come, 0x1p32);
    window.span_ns = (int64_t)(span * NS_PER_SECOND);
    window.age_seconds = (double)(kernel_now_ns() - end_ns) / NS_PER_SECOND +
                         (double)MAX(now - window.range.until, 0);
    return window;
}

/* The recorder's part of a profile's range. Needs the profiler's lock. */
static bool take_live(struct pmu_profile *live, const struct pmu_profile *profile,
                      struct pmu_recorder *recorder, int64_t epoch,
                      const struct pmu_filters *filters, struct pmu_detail detail)
{
    const struct pmu_store *store = &recorder->stores[profile->event];
    struct pmu_range held = pmu_last_seconds(store, kernel_now_ns(), PMU_MAX_STEPS - 1);
    held = (struct pmu_range){epoch + MAX(held.from, store->first_second), epoch + held.until};
    struct pmu_range range = pmu_range_overlap(held, profile->range);
    int64_t seconds = pmu_range_seconds(range);
    return !seconds || (pmu_profile_init(live, profile->event, range,
                                         profile->n_steps > 1 ? 1 : seconds, LIVE_BYTES) &&
                        pmu_take_samples(live, recorder, range.from - epoch, filters, detail));
}

int pmu_history_read(struct pmu_history *history, struct pmu_profile *profile, bool is_recent,
                     const struct pmu_filters *filters, struct pmu_detail detail,
                     int64_t deadline_ns)
{
    struct pmu_profiler *profiler = history->namer.profiler;
    AUTO(pmu_profile_free) struct pmu_profile live = {0};
    struct pmu_recorder *recorder = pmu_profiler_lock(profiler);
    int64_t epoch = pmu_profiler_epoch(profiler);
    AUTO(release_all) struct minutes minutes = history->minutes[profile->event];
    array_foreach (minute, minutes.items, minutes.count)
        (*minute)->users++;
    int64_t first = first_in_memory(&minutes, &recorder->stores[profile->event]);
    bool is_whole = take_live(&live, profile, recorder, epoch, filters, detail);
    pmu_profiler_unlock(profiler);

    if (is_whole && live.n_steps)
        is_whole = pmu_finish_taking(&live, detail, LIVE_BYTES, NULL) &&
                   pmu_profile_add(profile, &live, live.range.from, live.range,
                                   &(struct pmu_filters){0}, detail);
    pmu_profile_free(&live);
    array_foreach (each, minutes.items, minutes.count) {
        const struct pmu_profile *part = &(*each)->profile;
        /* The last so many seconds are the same whatever the clock has done. */
        int64_t date = is_recent ? epoch + (*each)->first : part->range.from;
        is_whole =
            is_whole && pmu_profile_add(profile, part, date, profile->range, filters, detail);
    }
    int rc = is_whole ? 0 : -ENOMEM;
    if (!rc && history->archive)
        rc = pmu_archive_read(history->archive, profile, first, filters, detail, deadline_ns);
    if (rc >= 0 &&
        !pmu_name_locations(profile, &history->namer, detail.code != PMU_FUNCTIONS, deadline_ns))
        return -ENOMEM;
    return rc;
}
