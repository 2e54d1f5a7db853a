/* How names are decoded, shortened, and read from perf maps. */
#include <fcntl.h>
#include <unistd.h>

#include "pmu/base/file.h"
#include "pmu/symbols/perf_map.h"
#include "pmu/symbols/rust_names.h"
#include "pmu/symbols/short_name.h"
#include "tests/unit/unit.h"

/* The names of v0 symbols are what llvm-cxxfilt 14 prints. NULL for what is not Rust. */
static const struct {
    const char *symbol, *name;
} rust[] = {
    {"_ZN49_$LT$spin..Job$LT$T$GT$$u20$as$u20$spin..Work$GT$8hot_spin17h0123456789abcdefE",
     "<spin::Job<T> as spin::Work>::hot_spin"},
    {"_ZN4spin4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.77",
     "spin::main::{{closure}}"},
    {"_RINvMs_NtCs1ZVfQdTwIpf_5regex8buildersNtB5_7Builder3newARej1_BS_EB7_",
     "<regex::builders::Builder>::new::<[&str; 1], &str>"},
    {"_RNCNvC4spin4mains_0", "spin::main::{closure#1}"},
    {"_RNvXs_C4spinTmENtC4core5Debug3fmt", "<(u32,) as core::Debug>::fmt"},
    {"_RINvC4spin3runDINtC4core2FnThEEp6OutputbNtC4core4SendEL_E",
     "spin::run::<dyn core::Fn<(u8,), Output = bool> + core::Send>"},
    {"_RINvC4spin3runFUKCPhQSjEzKb1_Kln2a_E",
     "spin::run::<unsafe extern \"C\" fn(*const u8, &mut [usize]) -> !, true, -42>"},
    {"_ZN6shapes6Circle4growEv", NULL},
    {"_RNvB_1a", NULL}, /* It refers to itself. */
    {"_RNvC4spin99main", NULL},
    {"_Reset", NULL},
};

START_TEST(rust_is_decoded_and_nothing_else)
{
    AUTO(buffer_free) struct buffer name = {0};
    ck_assert_int_eq(rust_demangle(rust[_i].symbol, &name), rust[_i].name != NULL);
    ck_assert_str_eq(buffer_text(&name), rust[_i].name ?: "");
}
END_TEST

#define LONG "a_very_long_name_of_some_type_that_takes_room"

static const struct {
    const char *name, *shortened;
} long_names[] = {
    {"Table<map<" LONG ", " LONG "> >::find(int)", "Table<map<...> >::find(int) #"},
    {"Table<" LONG ", " LONG ">::operator<<(int)", "Table<...>::operator<<(int) #"},
    {"Table<" LONG ", fn() -> " LONG ">::operator->()", "Table<...>::operator->() #"},
    {"Table<int>::operator()(" LONG ", " LONG ") const", "Table<...>::operator()(...) const #"},
    {LONG "::" LONG "::find", "..." LONG "::find #"},
};

START_TEST(a_long_name_keeps_its_method_and_stays_apart)
{
    char first[65], second[65], again[40], other[200];
    pmu_shorten_name(first, sizeof(first), long_names[_i].name);
    ck_assert_int_eq(strlen(first), strlen(long_names[_i].shortened) + 8);
    assert_contains(first, long_names[_i].shortened);

    snprintf(other, sizeof(other), "%s", long_names[_i].name);
    *strstr(other, "very") = 'V';
    pmu_shorten_name(second, sizeof(second), other);
    ck_assert_str_ne(first, second);

    pmu_shorten_name(again, sizeof(again), first);
    ck_assert_str_eq(strchr(again, '#'), strchr(first, '#'));
}
END_TEST

static const struct {
    uint64_t address;
    const char *name;
} in_map[] = {
    {0xfff, NULL},  {0x1000, "wide"},   {0x1010, "JS:*hot @scope/a.js:1"}, {0x1020, "wide"},
    {0x1100, NULL}, {0x2008, "second"}, {0x3000, "long Spin.run(int)"},    {0x4000, NULL},
    {0x5000, NULL},
};

START_TEST(the_last_whole_line_that_covers_an_address_names_it)
{
    const char *path =
        scratch_write("1000 100 wide\n2004 10 first\nnonsense\n1010 10 JS:*hot @scope/a.js:1\n"
                      "2000 10 second\n0x0000000000003000 0x00000008 long Spin.run(int)\n4000 0 "
                      "empty\n5000 10 unfini",
                      "map");
    AUTO(file_close) int fd = open(path, O_RDONLY);
    AUTO(perf_map_free) struct perf_map map = {0};
    ck_assert(perf_map_read(&map, fd));
    ck_assert_pstr_eq(perf_map_find(&map, in_map[_i].address), in_map[_i].name);
}
END_TEST

START_TEST(of_a_map_that_has_grown_too_long_the_end_is_read)
{
    AUTO(file_close) int fd = open(scratch_write("1000 10 early\n", "long"), O_RDWR);
    AUTO(perf_map_free) struct perf_map map = {0};
    ck_assert(perf_map_read(&map, fd) && perf_map_find(&map, 0x1000));
    static const char line[] = "\n2000 10 late\n";
    ck_assert_int_gt(pwrite(fd, line, strlen(line), 1L << 30), 0);
    ck_assert(perf_map_read(&map, fd) && !perf_map_find(&map, 0x1000));
    ck_assert_pstr_eq(perf_map_find(&map, 0x2000), "late");
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, rust_is_decoded_and_nothing_else, rust);
    add_table_test(tests, a_long_name_keeps_its_method_and_stays_apart, long_names);
    add_table_test(tests, the_last_whole_line_that_covers_an_address_names_it, in_map);
    tcase_add_test(tests, of_a_map_that_has_grown_too_long_the_end_is_read);
}
