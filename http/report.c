#include "http/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void http_describe(struct http_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);
    /* What it quotes of a file or a flag must not start a new line in the log. */
    for (char *at = err->text; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
}

void http_log(const struct http_options *options, bool is_warning, const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    if (options->log)
        options->log(is_warning, line);
}

void http_printable(char *out, size_t size, const char *text)
{
    size_t used = 0;
    for (; *text && used + sizeof("%XX") <= size; text++) {
        unsigned char byte = *text;
        if (byte >= ' ' && byte <= '~')
            out[used++] = *text;
        else
            used += sprintf(out + used, "%%%02X", byte);
    }
    out[used] = '\0';
}

int64_t http_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
