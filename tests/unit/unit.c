#include "tests/unit/unit.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch_root[] = "/tmp/pmu-unit-XXXXXX";

/* Check forks for each test, so each gets its own folder. */
const char *scratch_dir(void)
{
    static char dir[64];
    snprintf(dir, sizeof(dir), "%s/%d", scratch_root, getpid());
    if (mkdir(dir, 0755) < 0 && errno != EEXIST)
        ck_abort_msg("cannot make %s", dir);
    return dir;
}

const char *scratch_write(const char *text, const char *path_format, ...)
{
    static char path[PATH_MAX];
    int prefix = snprintf(path, sizeof(path), "%s/", scratch_dir());
    va_list args;
    va_start(args, path_format);
    vsnprintf(path + prefix, sizeof(path) - prefix, path_format, args);
    va_end(args);

    for (char *slash = strchr(path + prefix, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file))
        ck_abort_msg("cannot write %s", path);
    return path;
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % limit;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

int main(int argc, char **argv)
{
    /* The symbolizer runs the program again as its helper, which must not run the tests again. */
    if (argc > 1) {
        fprintf(stderr, "%s takes no arguments.\n", argv[0]);
        return EXIT_FAILURE;
    }
    if (!mkdtemp(scratch_root))
        return EXIT_FAILURE;
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 600); /* Only against a hang. */
    add_tests(tests);
    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
