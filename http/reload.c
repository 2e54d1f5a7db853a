#include "http/reload.h"

#include "http/state.h"

#define POLL_MS 4000
#define SETTLE_MS 1000 /* Files that changed less long ago may be half written. */

int http_reloader_start(struct http_server *server, struct error *err)
{
    struct http_reloader *reloader = &server->reloader;
    const char *path = server->options.config_file;
    int rc = http_config_read(path, &reloader->sources, &server->config, err);
    if (rc < 0)
        return rc;
    server->uses_tls = server->config->tls;
    reloader->has_users = server->config->users;
    reloader->due_ms = path ? http_now_ms() + POLL_MS : HTTP_NEVER;
    return 0;
}

static int check_change(const struct http_server *server, const struct http_config *config,
                        struct error *err)
{
    const char *path = server->options.config_file;
    if (server->uses_tls != (config->tls != NULL))
        return error_set(err, EINVAL, NULL, "%s: turning TLS %s takes a restart", path,
                         server->uses_tls ? "off" : "on");
    if (config->is_blank && server->reloader.has_users)
        return error_set(err, EINVAL, NULL,
                         "%s is empty (to serve without passwords, write basic_auth_users: {})",
                         path);
    return 0;
}

static int reload(struct http_server *server, struct error *err)
{
    struct http_reloader *reloader = &server->reloader;
    const char *path = server->options.config_file;
    struct http_config *config = NULL;
    int rc = http_config_read(path, &reloader->sources, &config, err);
    rc = rc ?: check_change(server, config, err);
    reloader->is_pending = reloader->has_complained = rc < 0;
    if (rc < 0) {
        http_config_release(config);
        return rc;
    }
    http_config_log_warnings(config, &server->options);
    if (reloader->has_users && !config->users)
        http_log(&server->options, true, "%s has no users any more, so no password is asked", path);
    reloader->has_users = config->users;
    /* The server's thread takes it up before the next connection or request. */
    http_config_release(atomic_exchange(&server->next_config, config));
    return 0;
}

int http_server_reload(struct http_server *server, struct error *err)
{
    if (!server->options.config_file)
        return 0;
    pthread_mutex_lock(&server->reloader.lock);
    int rc = reload(server, err);
    pthread_mutex_unlock(&server->reloader.lock);
    return rc;
}

/* A failure is tried again at each poll, as it may have been a lack of descriptors. */
static void reload_changed_files(struct http_server *server)
{
    struct error err;
    bool has_complained = server->reloader.has_complained;
    if (reload(server, &err) == 0)
        http_log(&server->options, false, "reloaded the web config, whose files have changed");
    else if (!has_complained)
        http_log(&server->options, true, "the web config has changed, but the old one stays: %s",
                 err.text);
}

void http_reloader_poll(struct http_server *server)
{
    struct http_reloader *reloader = &server->reloader;
    if (reloader->due_ms == HTTP_NEVER || http_now_ms() < reloader->due_ms)
        return;
    pthread_mutex_lock(&reloader->lock);
    bool has_changed = http_sources_refresh(&reloader->sources);
    if (has_changed) {
        reloader->is_pending = true;
        reloader->has_complained = false;
    } else if (reloader->is_pending) {
        reload_changed_files(server);
    }
    pthread_mutex_unlock(&reloader->lock);
    reloader->due_ms = http_now_ms() + (has_changed ? SETTLE_MS : POLL_MS);
}
