/* Stored profiles and their folder, in virtual time. */
#include <dirent.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pmu/base/file.h"
#include "pmu/report/archive.h"
#include "pmu/report/profile_file.h"
#include "pmu/sample/sources.h"
#include "tests/unit/unit.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 24 * HOUR, START = 1799020800 /* 2027-01-04 00:00 UTC */ };

static const struct pmu_filters all;
static struct error err;
static struct buffer logged;
static char folder[PATH_MAX];
static struct pmu_instant now;

static void log_to_buffer(bool is_warning, const char *message)
{
    buffer_printf(&logged, "%s: %s\n", is_warning ? "warn" : "info", message);
}

static struct pmu_archive *open_archive(int64_t retention, uint64_t bytes)
{
    if (!*folder) {
        snprintf(folder, sizeof(folder), "%s/%d", scratch_dir(), getpid());
        now = (struct pmu_instant){START, 1000};
    }
    struct pmu_archive *archive = NULL;
    struct pmu_archive_options options = {folder, retention, bytes, log_to_buffer};
    ck_assert_msg(pmu_archive_open(options, now, &archive, &err) == 0, "%s", err.text);
    return archive;
}

static const char *in_folder(const char *name)
{
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return path;
}

static uint32_t add_place(struct pmu_profile *profile, const char *function, unsigned line)
{
    struct pmu_dictionary *names = &profile->names;
    struct pmu_location like = {pmu_dictionary_add_text(names, "/bin/app"),
                                pmu_dictionary_add_text(names, function),
                                pmu_dictionary_add_text(names, "app.c"), .line = line, true};
    return pmu_dictionary_add_location(names, &like)->id;
}

/* "steady" has 10 ms in each second. With noise, "noisy" has that many samples of 1 ms, each at a
 * place of its own. */
static void make_minute(struct pmu_profile *profile, int noise)
{
    pmu_profile_init(profile, PMU_TIME, (struct pmu_range){now.date, now.date + MINUTE}, 1,
                     8 << 20);
    array_foreach (step, profile->coverage, MINUTE)
        step->of[PMU_RECORDED] = 1;
    struct pmu_whole_stack whole = {{600, 60, .depth = 1, "steady", .steps = MINUTE},
                                    {{add_place(profile, "main", 3)}}};
    pmu_stacks_add(&profile->stacks, &whole.stack, profile->limit, NULL);
    uint64_t random = now.date;
    for (int i = 0; i < noise; i++) {
        char name[32];
        snprintf(name, sizeof(name), "f%llx",
                 (unsigned long long)random_below(&random, 1ULL << 31));
        whole.stack = (struct pmu_stack){1, 1, .depth = 1, "noisy", .step = i % MINUTE, 1, 1};
        whole.frames[0].module = add_place(profile, name, random_below(&random, 60000));
        pmu_stacks_add(&profile->stacks, &whole.stack, profile->limit, NULL);
    }
}

static void pass(struct pmu_archive *archive, int seconds)
{
    now = (struct pmu_instant){now.date + seconds, now.second + seconds};
    pmu_archive_tend(archive, now);
}

static bool record(struct pmu_archive *archive, int minutes, int noise)
{
    bool is_stored = true;
    while (minutes--) {
        AUTO(pmu_profile_free) struct pmu_profile profile;
        AUTO(buffer_free) struct buffer file = {0};
        make_minute(&profile, noise);
        pmu_profile_encode(&profile, pmu_sample_sources[PMU_TIME].stored_bytes_per_minute, NULL,
                           &file);
        is_stored &= pmu_archive_add(archive, &profile, now.second, &file);
        pass(archive, MINUTE);
    }
    return is_stored;
}

static double weight_of(const struct pmu_stacks *stacks, const char *process)
{
    double weight = 0;
    pmu_stacks_foreach (stack, stacks)
        weight += strcmp(stack->process, process) == 0 ? stack->weight : 0;
    return weight;
}

/* By the weight of "steady", which must agree with the coverage. */
static double seconds_in(struct pmu_archive *archive, int64_t from, int64_t until, int unreadable)
{
    AUTO(pmu_profile_free) struct pmu_profile sum;
    pmu_profile_init(&sum, PMU_TIME, (struct pmu_range){from, until}, until - from, 8 << 20);
    struct pmu_detail detail = {.processes = true};
    ck_assert_int_eq(pmu_archive_read(archive, &sum, INT64_MAX, &all, detail, INT64_MAX),
                     unreadable);
    ck_assert_double_eq_tol(weight_of(&sum.stacks, "steady") / 10, sum.coverage->of[PMU_RECORDED],
                            0.01);
    return rint(sum.coverage->of[PMU_RECORDED]);
}

static double all_seconds(struct pmu_archive *archive)
{
    return seconds_in(archive, 1, 2 * (int64_t)START, 0);
}

static int count_files(const char *below, uint64_t *bytes)
{
    DIR *dir = opendir(in_folder(below));
    int count = 0;
    struct stat status;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (fstatat(dirfd(dir), entry->d_name, &status, 0) < 0 || !S_ISREG(status.st_mode))
            continue;
        ck_assert_int_eq(status.st_mode & 0777, 0600);
        *bytes += status.st_size;
        count++;
    }
    if (dir)
        closedir(dir);
    return count;
}

START_TEST(a_file_gives_back_all_that_went_in)
{
    AUTO(pmu_profile_free) struct pmu_profile in, out;
    pmu_profile_init(&in, PMU_OFF_CPU, (struct pmu_range){START, START + 600}, MINUTE, 1 << 20);
    in.coverage[9].of[PMU_RESTING] = 0.25;
    struct pmu_dictionary *names = &in.names;
    const char *odd = "a%41\xff\n\xe2\x80\xae%",
               *module = pmu_dictionary_add_text(names, "/bin/app");
    struct pmu_location outer = {module, pmu_dictionary_add_text(names, "outer"), .line = 9};
    struct pmu_location places[] = {
        {pmu_dictionary_add_text(names, "[kernel]"), .in_kernel = true,
         .offset = 0xffffffff81234567, .is_pending = true,
         .note = pmu_dictionary_add_text(names, "hidden (grant it)")},
        {module, pmu_dictionary_add_text(names, odd), pmu_dictionary_add_text(names, "a.h"),
         pmu_dictionary_add_location(names, &outer), 0x401020, 7, true, .start_line = 5,
         .build_id = pmu_dictionary_add_text(names, "ab12"), .offset = 0x1020},
        {module, .address = 0x30, .has_address = true, .offset = 0x2030},
    };
    struct pmu_whole_stack whole = {{12.5, 3, .depth = 3, "lost 3", "\xfe", .pid = 42, 2, 4, 9}};
    whole.stack.cgroup = pmu_text_id(pmu_dictionary_add_text(names, "/a\\x2db.slice"));
    for (size_t i = 0; i < COUNT_OF(places); i++)
        whole.frames[i].module = pmu_dictionary_add_location(names, &places[i])->id;
    pmu_stacks_add(&in.stacks, &whole.stack, in.limit, NULL);

    AUTO(buffer_free) struct buffer file = {0};
    pmu_profile_encode(&in, 1 << 20, NULL, &file);
    ck_assert_int_eq(pmu_profile_decode(&out, file.data, file.size, PMU_MAX_DEPTH, &err), 0);
    ck_assert(out.event == PMU_OFF_CPU && out.range.from == START && out.n_steps == 10);
    ck_assert_mem_eq(out.coverage, in.coverage, 10 * sizeof(*in.coverage));
    struct pmu_stack *stack = (struct pmu_stack *)pmu_stacks_next(&out.stacks, NULL);
    ck_assert_str_eq(pmu_dictionary_text(&out.names, stack->cgroup), "/a\\x2db.slice");
    stack->cgroup = whole.stack.cgroup;
    ck_assert_mem_eq(stack, &whole.stack, sizeof(*stack));
    const struct pmu_location *got[3];
    for (size_t i = 0; i < COUNT_OF(got); i++)
        got[i] = pmu_dictionary_location(&out.names, pmu_stack_frames(stack)[i].module);
    ck_assert(got[0]->in_kernel && !got[0]->has_address && !got[0]->offset && !got[0]->address);
    ck_assert_str_eq(got[0]->note, "hidden (grant it)");
    ck_assert_str_eq(got[1]->function, odd);
    ck_assert_str_eq(got[1]->build_id, "ab12");
    ck_assert_str_eq(got[1]->inlined_into->function, "outer");
    ck_assert(got[1]->line == 7 && got[1]->start_line == 5 && got[1]->inlined_into->line == 9);
    ck_assert(got[1]->address == 0x401020 && got[1]->offset == 0x1020 && !got[1]->note);
    ck_assert(!got[2]->function && got[2]->address == 0x30 && got[2]->offset == 0x2030);
}
END_TEST

START_TEST(a_minute_is_thinned_to_its_size_and_keeps_its_weights)
{
    AUTO(pmu_profile_free) struct pmu_profile in, out;
    AUTO(buffer_free) struct buffer file = {0};
    make_minute(&in, 6000);
    pmu_profile_encode(&in, 20 << 10, NULL, &file);
    ck_assert_uint_le(file.size, 20 << 10);
    ck_assert_uint_gt(file.size, 20 << 8);
    ck_assert_int_eq(pmu_profile_decode(&out, file.data, file.size, 1, &err), 0);
    ck_assert_double_eq_tol(weight_of(&out.stacks, "noisy"), 6000, 10);
    ck_assert_double_eq_tol(weight_of(&out.stacks, "steady"), 600, 10);
    ck_assert_double_gt(out.coverage->of[PMU_LOST], 0);
}
END_TEST

START_TEST(a_range_gets_its_seconds_also_after_a_restart)
{
    struct pmu_archive *archive = open_archive(DAY, UINT64_MAX);
    ck_assert(record(archive, 3, 0));
    pmu_archive_close(archive);
    archive = open_archive(DAY, UINT64_MAX);
    ck_assert_double_eq(seconds_in(archive, START + 50, START + 125, 0), 75);
    ck_assert_double_eq(seconds_in(archive, START - HOUR, START + HOUR, 0), 180);
    ck_assert_int_eq(pmu_archive_extent(archive, PMU_TIME).until, START + 180);
    ck_assert_int_eq(access(in_folder("time-20270104T000100Z-60s.pb.gz"), F_OK), 0);
    ck_assert_str_eq(buffer_text(&logged), "");
    pmu_archive_close(archive);
}
END_TEST

START_TEST(the_oldest_go_at_either_limit)
{
    struct pmu_archive *archive =
        _i ? open_archive(DAY, 5 * 4096) : open_archive(5 * MINUTE, UINT64_MAX);
    record(archive, 9, 0);
    ck_assert_double_eq(seconds_in(archive, START, START + 4 * MINUTE, 0), 0);
    ck_assert_double_eq(all_seconds(archive), 5 * MINUTE);
    ck_assert_int_eq(count_files(".", &(uint64_t){0}), 5);
    pmu_archive_close(archive);
}
END_TEST

static const int64_t steps[] = {365 * DAY, -2 * MINUTE, -(int64_t)START + DAY};

START_TEST(a_clock_that_steps_loses_nothing)
{
    struct pmu_archive *archive = open_archive(HOUR, UINT64_MAX);
    record(archive, 3, 0);
    now.date += steps[_i];
    ck_assert(record(archive, 30, 0));
    ck_assert_double_eq(all_seconds(archive), 33 * MINUTE);
    record(archive, 30, 0);
    ck_assert_double_eq(all_seconds(archive), HOUR);
    pmu_archive_close(archive);
}
END_TEST

START_TEST(found_files_are_aged_once_the_date_has_had_time_to_be_set)
{
    struct pmu_archive *archive = open_archive(DAY, UINT64_MAX);
    record(archive, 3, 0);
    pmu_archive_close(archive);
    now = (struct pmu_instant){now.date + 10 * (int64_t)DAY, 20};
    archive = open_archive(DAY, UINT64_MAX);
    pass(archive, 2 * MINUTE);
    now.date -= _i ? 10 * DAY : 0; /* It had booted with a wrong date. */
    pass(archive, 10 * MINUTE);
    ck_assert_double_eq(all_seconds(archive), _i ? 3 * MINUTE : 0);
    pmu_archive_close(archive);
}
END_TEST

START_TEST(a_damaged_or_foreign_file_costs_only_itself)
{
    struct pmu_archive *archive = open_archive(HOUR, UINT64_MAX);
    record(archive, 3, 0);
    pmu_archive_close(archive);
    ck_assert_int_eq(truncate(in_folder("time-20270104T000100Z-60s.pb.gz"), 100), 0);
    scratch_write("mine", "%d/notes.txt", getpid());
    scratch_write("half", "%d/.unfinished", getpid());
    ck_assert_int_eq(mkfifo(in_folder("time-20270104T000300Z-60s.pb.gz"), 0600), 0);
    archive = open_archive(HOUR, UINT64_MAX);
    ck_assert(record(archive, 1, 0));
    for (int again = 0; again < 2; again++)
        ck_assert_double_eq(seconds_in(archive, START, START + HOUR, 1), 3 * MINUTE);
    const char *first =
        strstr(buffer_text(&logged), "000100Z-60s.pb.gz is passed over: it is damaged");
    ck_assert(first && !strstr(first + 1, "000100Z"));
    assert_contains(buffer_text(&logged), "notes.txt is passed over");
    pass(archive, DAY);
    ck_assert_int_eq(access(in_folder("time-20270104T000100Z-60s.pb.gz"), F_OK), -1);
    ck_assert_int_eq(access(in_folder("notes.txt"), F_OK), 0);
    pmu_archive_close(archive);
}
END_TEST

START_TEST(a_disk_that_takes_nothing_is_logged_once_and_loses_nothing_else)
{
    struct pmu_archive *archive = open_archive(HOUR, UINT64_MAX);
    record(archive, 2, 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, RLIM_INFINITY});
    bool is_stored = record(archive, 1, 0);
    is_stored |= record(archive, 1, 0);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    ck_assert(!is_stored && count_files(".", &(uint64_t){0}) == 2);
    ck_assert(record(archive, 1, 0));
    ck_assert_double_eq(all_seconds(archive), 3 * MINUTE);
    const char *second_line = strchr(buffer_text(&logged), '\n') + 1;
    assert_contains(buffer_text(&logged), "warn: cannot store profiles in");
    ck_assert_ptr_eq(strstr(second_line, "info: profiles are stored in"), second_line);
    pmu_archive_close(archive);
}
END_TEST

START_TEST(a_second_exporter_waits_for_the_folder)
{
    struct pmu_archive *first = open_archive(HOUR, UINT64_MAX), *second = open_archive(MINUTE, 1);
    assert_contains(pmu_archive_trouble(second).text, "another exporter stores profiles in");
    record(first, 2, 0);
    ck_assert(!record(second, 2, 0));
    ck_assert_double_eq(all_seconds(first), 2 * MINUTE);
    pmu_archive_close(first);
    ck_assert(pmu_archive_tend(second, now));
    ck_assert_double_eq(all_seconds(second), 2 * MINUTE);
    ck_assert_str_eq(pmu_archive_trouble(second).text, "");
    pmu_archive_close(second);
}
END_TEST

/* The noise makes the minutes too many bytes to be read as they are. */
START_TEST(merged_spans_stand_for_their_minutes_while_those_are_the_same)
{
    struct pmu_archive *archive = open_archive(DAY, UINT64_MAX);
    now.date -= MINUTE;
    record(archive, 1, 0);
    record(archive, 60, 2200);
    record(archive, 9, 0);
    uint64_t bytes = 0;
    count_files(".", &bytes);
    ck_assert_uint_gt(bytes, 2 << 20);
    ck_assert_int_eq(count_files("merged", &bytes), 6 + 1);
    ck_assert_double_eq(seconds_in(archive, START + 30, START + HOUR + 30, 0), HOUR);

    /* Neither of these is opened. */
    ck_assert_int_eq(truncate(in_folder("time-20270104T001500Z-60s.pb.gz"), 0), 0);
    ck_assert_int_eq(truncate(in_folder("merged/time-20270104T001000Z-600s-10.pb.gz"), 0), 0);
    ck_assert_double_eq(all_seconds(archive), 70 * MINUTE);

    pmu_archive_close(archive);
    ck_assert_int_eq(unlink(in_folder("time-20270104T001500Z-60s.pb.gz")), 0);
    archive = open_archive(DAY, UINT64_MAX);
    ck_assert_double_eq(all_seconds(archive), 69 * MINUTE);
    pass(archive, 1);
    ck_assert_int_eq(access(in_folder("merged/time-20270104T001000Z-600s-9.pb.gz"), F_OK), 0);
    ck_assert_int_eq(count_files("merged", &bytes), 6);
    ck_assert_str_eq(buffer_text(&logged), "");
    pmu_archive_close(archive);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_file_gives_back_all_that_went_in);
    tcase_add_test(tests, a_minute_is_thinned_to_its_size_and_keeps_its_weights);
    tcase_add_test(tests, a_range_gets_its_seconds_also_after_a_restart);
    tcase_add_loop_test(tests, the_oldest_go_at_either_limit, 0, 2);
    add_table_test(tests, a_clock_that_steps_loses_nothing, steps);
    tcase_add_loop_test(tests, found_files_are_aged_once_the_date_has_had_time_to_be_set, 0, 2);
    tcase_add_test(tests, a_damaged_or_foreign_file_costs_only_itself);
    tcase_add_test(tests, a_disk_that_takes_nothing_is_logged_once_and_loses_nothing_else);
    tcase_add_test(tests, a_second_exporter_waits_for_the_folder);
    tcase_add_test(tests, merged_spans_stand_for_their_minutes_while_those_are_the_same);
}
