/* Accept, Accept-Encoding and listen addresses. */
#include <errno.h>
#include <stdlib.h>

#include "http/limits.h"
#include "http/listener.h"
#include "http/negotiate.h"
#include "tests/unit/unit.h"

enum { TEXT, OPENMETRICS, JSON, N_TYPES };

static const char *const types[N_TYPES] = {
    "text/plain; version=0.0.4; charset=utf-8",
    "application/openmetrics-text; version=1.0.0; charset=utf-8",
    "application/json",
};

static const struct {
    const char *header;
    size_t want;
} accepts[] = {
    {NULL, TEXT},
    {"", TEXT},
    {"*/*", TEXT},
    {"image/png", TEXT},
    {"application/json", JSON},
    {"Application/JSON ; charset=UTF-8", JSON},
    {"application/*", OPENMETRICS},
    /* Prometheus 2.42, Prometheus 3, and the latter when it prefers text. */
    {"application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;q=0.75,"
     "text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
     OPENMETRICS},
    {"application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,"
     "application/openmetrics-text;version=0.0.1;q=0.5,"
     "text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2",
     OPENMETRICS},
    {"text/plain;version=0.0.4;q=0.3,*/*;q=0.2", TEXT},
    /* A browser, and Java. */
    {"text/html,application/xhtml+xml,application/xml;q=0.9,image/webp,*/*;q=0.8", TEXT},
    {"text/html, *; q=.2, application/json; q=.3, */*; q=.2", JSON},
    {"application/openmetrics-text;version=0.0.1,application/json;q=0.1", JSON},
    {"application/openmetrics-text;version=\"1.0.0\"", OPENMETRICS},
    {"application/openmetrics-text", OPENMETRICS},
    {"application/json,text/plain", TEXT},
    {"text/plain;q=0.5,application/json;q=0.501", JSON},
    {"text/plain;q=0,*/*", OPENMETRICS},
    {"*/*,text/*;Q=0.1,application/openmetrics-text;q=0.2", JSON},
    {"text/plain,text/plain;version=0.0.4;q=0.1,application/json;q=0.2", JSON},
    {"text/plain;q=1,application/json;q=1.5", TEXT},
    {"application/json;q=0", TEXT},
    {"application/json;q=high", TEXT},
    {"image/png;note=\"a\\\",application/json,\"", TEXT},
    {",, ;,application/json;;=,", JSON},
};

START_TEST(accept_picks_the_type)
{
    size_t got = http_preferred_type(accepts[_i].header, types, N_TYPES);
    ck_assert_msg(got == accepts[_i].want, "%s: got %zu", accepts[_i].header, got);
}
END_TEST

START_TEST(answer_does_not_depend_on_the_previous_question)
{
    for (size_t i = 0; i < 2 * sizeof(accepts) / sizeof(accepts[0]); i++)
        ck_assert_uint_eq(http_preferred_type(accepts[i / 2].header, types, N_TYPES),
                          accepts[i / 2].want);
    ck_assert_uint_eq(http_preferred_type("application/json", types, N_TYPES), JSON);
    ck_assert_uint_eq(http_preferred_type("application/json", types + 1, N_TYPES - 1), JSON - 1);
}
END_TEST

static const struct {
    const char *header;
    bool want;
} encodings[] = {
    {NULL, false},
    {"", false},
    {"gzip", true},
    {"deflate, GZIP, br", true},
    {"x-gzip", true},
    {"gzipped", false},
    {"zstd", false},
    {"*", true},
    {"gzip;q=0", false},
    {"gzip ; q=0.000", false},
    {"gzip;q=0.001", true},
    {"*, gzip;q=0", false},
    {"*;q=0, gzip", true},
    {"identity, gzip;q=0.5", false},
    {"identity;q=0.5, gzip", true},
};

START_TEST(accept_encoding_allows_gzip)
{
    ck_assert_msg(http_prefers_gzip(encodings[_i].header) == encodings[_i].want, "%s",
                  encodings[_i].header);
}
END_TEST

START_TEST(any_header_gives_some_type)
{
    static const char *const pieces[] = {",",    ";",       "=",          "\"",  "\\", " ",
                                         "*",    "/",       "q",          "0",   ".",  "1",
                                         "gzip", "version", "text/plain", "\xff"};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char text[2048] = "", *end = text;
        for (uint64_t left = random_below(&seed, 200); left; left--)
            end = stpcpy(end, pieces[random_below(&seed, sizeof(pieces) / sizeof(pieces[0]))]);
        char *header = strdup(text); /* Of the exact size, for the address sanitizer. */
        ck_assert_uint_lt(http_preferred_type(header, types, N_TYPES), N_TYPES);
        ck_assert(!http_prefers_gzip(header) || strstr(text, "gzip") || strchr(text, '*'));
        free(header);
    }
}
END_TEST

static const struct {
    const char *text, *want;
} addresses[] = {
    {":10586", "[::]:10586"},         {":0", "[::]:0"},          {"0.0.0.0:65535", "0.0.0.0:65535"},
    {"localhost:80", "127.0.0.1:80"}, {"[0:0::1]:9", "[::1]:9"},
};

START_TEST(address_is_understood)
{
    struct http_address address;
    struct error err;
    char text[160];
    ck_assert_int_eq(http_address_parse(addresses[_i].text, &address, &err), 0);
    http_address_format(&address, text, sizeof(text));
    ck_assert_str_eq(text, addresses[_i].want);
}
END_TEST

static const struct {
    const char *text, *cause;
} bad_addresses[] = {
    {"", "no port"},
    {"10586", "no port"},
    {"[::1]", "no port"},
    {"localhost:", "not a number"},
    {":65536", "not a number"},
    {":99999999999999999999", "not a number"},
    {":-1", "not a number"},
    {":80 ", "not a number"},
    {":http", "not a number"},
    {"::1:80", "in brackets"},
    {"[::1:80", "in brackets"},
    {"[]:80", "no IPv6 address"},
    {"[127.0.0.1]:80", "no IPv6 address"},
    {"http://localhost:80", "is a URL"},
};

START_TEST(bad_address_names_the_cause)
{
    struct http_options options = {.addresses = &bad_addresses[_i].text, .n_addresses = 1};
    struct error err;
    ck_assert_int_eq(http_check_addresses(&options, &err), -EINVAL);
    assert_contains(err.text, bad_addresses[_i].cause);
    assert_contains(err.text, bad_addresses[_i].text);
}
END_TEST

START_TEST(rate_limit_allows_a_burst_and_then_one_an_interval)
{
    struct http_rate_limiter limiter = {0};
    struct http_rate_limit limit = {.interval_ns = 2000000000, .burst = 3};
    int in_first_minute = 0, after_a_pause = 0;
    for (int64_t ms = 0; ms < 59000; ms += 100)
        in_first_minute += http_rate_allows(&limiter, limit, ms);
    for (int i = 0; i < 10; i++)
        after_a_pause += http_rate_allows(&limiter, limit, 3600000);
    ck_assert_int_eq(in_first_minute, 3 + 29);
    ck_assert_int_eq(after_a_pause, 3);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, rate_limit_allows_a_burst_and_then_one_an_interval);
    add_table_test(tests, accept_picks_the_type, accepts);
    tcase_add_test(tests, answer_does_not_depend_on_the_previous_question);
    add_table_test(tests, accept_encoding_allows_gzip, encodings);
    tcase_add_test(tests, any_header_gives_some_type);
    add_table_test(tests, address_is_understood, addresses);
    add_table_test(tests, bad_address_names_the_cause, bad_addresses);
}
