/* Errors for the caller and lines for the log. */
#pragma once

#include <stdint.h>

#include "http/server.h"

#define HTTP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HTTP_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void http_describe(struct http_error *err, const char *format, ...) HTTP_PRINTF(2);

/* Fills `err` and gives -code. */
#define http_fail(err, code, ...) (http_describe(err, __VA_ARGS__), -(code))

void http_log(const struct http_options *options, bool is_warning, const char *format, ...)
    HTTP_PRINTF(3);

/* Copies as much as fits, with each byte that is not printable ASCII as %XX. */
void http_printable(char *out, size_t size, const char *text);

/* The monotonic clock. */
int64_t http_now_ms(void);
