/* usage: stored_day FOLDER HOURS    Stores that many hours of 64 busy CPUs, which end now.
 *
 * Forty processes run 20,000 functions with names as long as C++'s, a few much more than the rest.
 * Each second has the timer's samples of all CPUs, and the unwound stacks of the default budget,
 * which are 10 to 30 frames deep. Each other event has as many stacks as `time` has unwound. */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "pmu/report/archive.h"
#include "pmu/report/profile_file.h"
#include "pmu/sample/sources.h"

enum { MINUTE = 60, SAMPLES = 64 * 49, UNWOUND = 397, FUNCTIONS = 20000, KINDS_OF_MINUTE = 7 };

static unsigned draw(double count)
{
    return (unsigned)pow(count, drand48()) - 1; /* By Zipf's law. */
}

static struct pmu_frame frame_of(struct pmu_profile *profile, unsigned function, unsigned line)
{
    struct pmu_dictionary *names = &profile->names;
    char name[128], file[64];
    snprintf(name, sizeof(name), "shop::Table%x<std::vector<Row> >::visit_%x(Cursor const&, int)",
             function / 8 * 2654435761U, function * 40503U);
    snprintf(file, sizeof(file), "src/shop/table%x.cpp", function / 8 * 2654435761U);
    struct pmu_location like = {pmu_dictionary_add_text(names, "/usr/bin/shop"),
                                pmu_dictionary_add_text(names, name),
                                pmu_dictionary_add_text(names, file),
                                .address = function * 512 + line * 9,
                                .line = function % 8 * 50 + line,
                                true,
                                .start_line = function % 8 * 50};
    like.offset = like.address;
    return (struct pmu_frame){pmu_dictionary_add_location(names, &like)->id};
}

static void add_samples(struct pmu_profile *profile, struct pmu_stacks *stacks, int per_second,
                        bool has_callers)
{
    for (int i = 0; i < per_second * MINUTE; i++) {
        unsigned process = draw(41), function = draw(FUNCTIONS);
        double weight = 64000.0 / per_second;
        struct pmu_whole_stack whole = {{weight, 1, .depth = has_callers ? 10 + function % 21 : 1,
                                         .pid = 1000 + process, i / per_second, 1,
                                         weight * weight}};
        char cgroup[64];
        snprintf(whole.stack.process, PMU_NAME_SIZE, "service%u", process);
        snprintf(whole.stack.thread, PMU_NAME_SIZE, "worker%u", draw(9));
        snprintf(cgroup, sizeof(cgroup), "/system.slice/service%u.service", process);
        whole.stack.cgroup = pmu_text_id(pmu_dictionary_add_text(&profile->names, cgroup));
        for (int depth = 0; depth < whole.stack.depth; depth++) {
            whole.frames[depth] = frame_of(profile, function, depth ? 1 : draw(20));
            function = function * 2 / 3 + (function ? draw(3) : 0);
        }
        pmu_stacks_add(stacks, &whole.stack, profile->limit, NULL);
    }
}

static void make_minute(int event, struct buffer *file)
{
    AUTO(pmu_profile_free) struct pmu_profile profile;
    pmu_profile_init(&profile, event, (struct pmu_range){0, MINUTE}, 1, 8 << 20);
    array_foreach (step, profile.coverage, MINUTE)
        step->of[PMU_RECORDED] = 1;
    add_samples(&profile, &profile.stacks, event == PMU_TIME ? SAMPLES : UNWOUND,
                event == PMU_OFF_CPU);
    if (event == PMU_TIME)
        add_samples(&profile, &profile.unwound, UNWOUND, true);
    size_t bytes = pmu_sample_sources[event].bytes_per_second * MINUTE / 3;
    pmu_profile_thin(&profile, bytes, bytes, NULL);
    pmu_profile_encode(&profile, pmu_sample_sources[event].stored_bytes_per_minute, NULL, file);
}

static void print(bool is_warning, const char *message)
{
    fprintf(is_warning ? stderr : stdout, "%s\n", message);
}

int main(int argc, char **argv)
{
    int minutes = argc == 3 ? (int)strtol(argv[2], NULL, 10) * 60 : 0;
    struct pmu_instant now = {(time(NULL) / MINUTE - minutes) * MINUTE};
    struct pmu_archive *archive;
    struct error err = {"usage: stored_day FOLDER HOURS"};
    if (minutes <= 0 ||
        pmu_archive_open((struct pmu_archive_options){argv[1], INT32_MAX, UINT64_MAX, print}, now,
                         &archive, &err) < 0) {
        print(true, err.text);
        return 2;
    }
    static struct buffer files[PMU_SAMPLERS][KINDS_OF_MINUTE];
    for (int minute = 0; minute < minutes; minute++) {
        for (int event = 0; event < PMU_SAMPLERS; event++) {
            struct buffer *file = &files[event][minute % KINDS_OF_MINUTE];
            if (!file->size)
                make_minute(event, file);
            pmu_archive_add(archive, &(struct pmu_profile){event, {now.date, now.date + MINUTE}},
                            now.second, file);
        }
        for (int second = 0; second < MINUTE; second += 10) {
            now = (struct pmu_instant){now.date + 10, now.second + 10};
            pmu_archive_tend(archive, now);
        }
    }
    pmu_archive_close(archive);
    return 0;
}
