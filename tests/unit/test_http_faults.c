/* Fails each allocation and each call for a descriptor or thread in turn, through the linker's
 * --wrap. The address sanitizer finds what leaks. */
#include <errno.h>
#include <libdeflate.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/unit/http_fixture.h"
#include "tests/unit/unit.h"

static atomic_int calls_until_fault; /* Nothing fails once it is 0 or less. */
static _Thread_local bool is_exempt; /* The test's own calls, and Check's. */
static bool lacks_ipv6;

static bool fails(void)
{
    if (is_exempt || calls_until_fault <= 0 || --calls_until_fault)
        return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails() ? (failure) : __real_##name arguments;                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(char *, strndup, NULL, (const char *text, size_t size), (text, size))
WRAP(int, eventfd, -1, (unsigned value, int flags), (value, flags))
WRAP(int, epoll_create1, -1, (int flags), (flags))
WRAP(int, listen, -1, (int fd, int backlog), (fd, backlog))
WRAP(int, accept4, -1, (int fd, struct sockaddr *peer, socklen_t *size, int flags),
     (fd, peer, size, flags))
WRAP(int, pthread_create, EAGAIN,
     (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
     (thread, attributes, run, argument))
WRAP(struct libdeflate_compressor *, libdeflate_alloc_compressor, NULL, (int level), (level))
WRAP(struct MHD_Response *, MHD_create_response_from_buffer, NULL,
     (size_t size, void *bytes, enum MHD_ResponseMemoryMode mode), (size, bytes, mode))
WRAP(enum MHD_Result, MHD_add_response_header, MHD_NO,
     (struct MHD_Response *response, const char *name, const char *value), (response, name, value))
/* clang-format on */

int __real_socket(int family, int type, int protocol);
int __wrap_socket(int family, int type, int protocol);
int __wrap_socket(int family, int type, int protocol)
{
    if (family != AF_INET6 || !lacks_ipv6)
        return fails() ? -1 : __real_socket(family, type, protocol);
    errno = EAFNOSUPPORT;
    return -1;
}

#define PLAIN_CONFIG                                                                               \
    "basic_auth_users:\n  ann: " FIXTURE_HASH "\n"                                                 \
    "http_server_config:\n  headers:\n    X-Frame-Options: deny\n"

static const char *const configs[] = {
    PLAIN_CONFIG,
    PLAIN_CONFIG "tls_server_config:\n  cert_file: a.crt\n  key_file: a.key\n"
                 "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: a.crt\n"
                 "  client_allowed_sans: [a, b]\n",
};

/* A fault may cost a reply, but it never changes one or lets a stranger in. */
static void check_reply(const char *path, const char *headers, int status)
{
    struct reply reply = fixture_get(path, headers);
    if (calls_until_fault <= 0 && (reply.status == 0 || reply.status >= 500))
        reply = fixture_get(path, headers);
    ck_assert_int_eq(reply.status, status);
    assert_contains(reply.head, "X-Frame-Options: deny\r\n");
}

static void start_and_reload(void)
{
    struct error err = {""};
    is_exempt = false;
    int rc = http_server_start(&fixture.options, &fixture.server, &err);
    if (rc == 0)
        rc = http_server_reload(fixture.server, &err);
    is_exempt = true;
    ck_assert_msg(rc == 0 || ((rc == -ENOMEM || rc == -EAGAIN) && *err.text), "%d %s", rc,
                  err.text);
    ck_assert_int_eq(rc == 0, calls_until_fault > 0);
}

START_TEST(each_fault_is_survived)
{
    is_exempt = true;
    fixture_write_identity("a");
    const char *path = scratch_write(configs[_i], "web.yml");
    int descriptors = fixture_open_descriptors(), fault = 0;
    do {
        fixture_prepare();
        fixture.options.config_file = path;
        calls_until_fault = ++fault;
        start_and_reload();
        if (fixture.server && !strstr(configs[_i], "tls")) {
            check_reply("/text", "", 401);
            check_reply("/text", "Authorization: Basic YW5uOng=\r\n", 401);
            check_reply("/text", FIXTURE_CREDENTIALS "Accept-Encoding: gzip\r\n", 200);
            check_reply("/slow", FIXTURE_CREDENTIALS, 200);
            check_reply("/fresh", FIXTURE_CREDENTIALS, 200);
        }
        fixture_stop();
        ck_assert_int_eq(fixture_open_descriptors(), descriptors);
    } while (calls_until_fault <= 0);
    ck_assert_int_gt(fault, 20);
}
END_TEST

START_TEST(any_address_falls_back_to_ipv4)
{
    static const char *const any = ":0";
    lacks_ipv6 = true;
    fixture_prepare();
    fixture.options.addresses = &any;
    fixture_start();
    ck_assert_int_eq(fixture_get("/text", "").status, 200);
    fixture_stop();
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, each_fault_is_survived, configs);
    tcase_add_test(tests, any_address_falls_back_to_ipv4);
}
