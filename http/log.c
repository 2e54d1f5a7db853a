#include "http/log.h"

#include "http/state.h"

#define QUIET_MS 60000

void http_log(const struct http_options *options, bool is_warning, const char *format, ...)
{
    char line[1024];
    FORMAT_ARGUMENTS(line, format);
    if (options->log)
        options->log(is_warning, line);
}

bool http_may_warn(struct http_warnings *warnings, const char *cause)
{
    int64_t now = http_now_ms();
    size_t unused = COUNT_OF(warnings->recent);
    for (size_t i = 0; i < COUNT_OF(warnings->recent); i++) {
        if (warnings->recent[i].next_ms <= now)
            unused = i;
        else if (warnings->recent[i].cause == cause)
            return false;
    }
    if (unused == COUNT_OF(warnings->recent))
        return false;
    warnings->recent[unused].cause = cause;
    warnings->recent[unused].next_ms = now + QUIET_MS;
    return true;
}

void http_warn_of_client(const struct http_client *client, const char *action, const char *cause)
{
    struct http_server *server = client->request.server;
    if (!http_may_warn(&server->warnings, cause))
        return;
    char address[160];
    http_address_format(&client->peer, address, sizeof(address));
    http_log(&server->options, true,
             "%s the client at %s: %s; this is logged at most once a minute", action, address,
             cause);
}

void http_warn_of_accept(struct http_server *server, int code)
{
    static const char cause[] = "cannot accept an HTTP connection";
    if (http_may_warn(&server->warnings, cause))
        http_log(&server->options, true, "%s: %s%s", cause, strerror(code),
                 code == EMFILE ? " (raise the limit on open files)" : "");
}
