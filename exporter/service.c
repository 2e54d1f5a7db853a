#include "exporter/service.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "exporter/budget.h"
#include "exporter/notify.h"
#include "exporter/routes.h"

static sigset_t awaited_signals(void)
{
    static const int awaited[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&set, awaited[i]);
    return set;
}

void service_block_signals(void)
{
    sigset_t set = awaited_signals();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static void log_from_http(bool is_warning, const char *message)
{
    log_message(is_warning ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "%s", message);
}

static struct http_options web_options(const struct config *config)
{
    static const char *const default_address[] = {":10586"};
    /* The socket unit holds the default port, so enabling it must be enough, without a flag. */
    bool is_activated = !config->addresses.count && sd_listen_fds(false) != 0;
    return (struct http_options){
        .addresses = config->addresses.count ? config->addresses.items : default_address,
        .n_addresses = config->addresses.count ?: 1,
        .systemd_socket = config->systemd_socket || is_activated,
        .config_file = config->web_config_file,
        .descriptors = (unsigned)budget_claim().http,
        .log = log_from_http,
    };
}

int service_check_web(const struct config *config, struct error *err)
{
    struct http_options options = web_options(config);
    if (http_check_addresses(&options, err) < 0)
        return error_prefix(err, -EINVAL, "--web.listen-address");
    if (http_check_config(&options, err) < 0)
        return error_prefix(err, -EINVAL, "--web.config.file");
    return 0;
}

static void reload(struct publisher *publisher, struct http_server *server)
{
    static const char kept[] = "reload failed; the old settings stay";
    struct error err;
    struct pmu_catalog *catalog;
    if (publisher_read_catalogs(publisher, &catalog, &err) < 0) {
        log_error(LOG_LEVEL_ERROR, kept, &err);
        return;
    }
    /* This can't be undone, so it is the last step that may fail. */
    if (http_server_reload(server, &err) < 0) {
        error_prefix(&err, 0, "--web.config.file");
        log_error(LOG_LEVEL_ERROR, kept, &err);
        pmu_catalog_free(catalog);
        return;
    }
    publisher_use_catalogs(publisher, catalog);
    log_message(LOG_LEVEL_INFO, "reloaded");
}

static bool has_snapshot(struct publisher *publisher)
{
    AUTO(snapshot_cleanup) struct snapshot *snapshot = publisher_snapshot(publisher);
    return snapshot;
}

/* Handles all that have come. Returns false if the service is to end. */
static bool handle_signals(int signals, struct publisher *publisher, struct http_server *server,
                           struct notifier *notifier)
{
    struct signalfd_siginfo info;
    while (read(signals, &info, sizeof(info)) == sizeof(info)) {
        int number = (int)info.ssi_signo;
        if (number == SIGTERM || number == SIGINT)
            return false;
        if (number == SIGHUP && notifier->ready)
            notify_reloading(notifier);
        if (number == SIGHUP)
            reload(publisher, server);
        if (number == SIGUSR1 || number == SIGUSR2)
            publisher_pause(publisher, number == SIGUSR1);
    }
    return true;
}

/* The watchdog is pinged from here, so that a collector which hangs is found out. */
static void run_loop(int signals, struct publisher *publisher, struct http_server *server,
                     struct notifier *notifier)
{
    for (;;) {
        bool signalled = publisher_wait(publisher, notifier->next_ping_ns);
        publisher_step(publisher);
        if (signalled && !handle_signals(signals, publisher, server, notifier))
            return;
        if (!notifier->ready && has_snapshot(publisher))
            notify_ready(notifier);
        notify_alive(notifier);
    }
}

static int watch_signals(struct publisher *publisher, int *signals, struct error *err)
{
    sigset_t set = awaited_signals();
    *signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    int rc = *signals < 0 ? -errno : publisher_watch(publisher, *signals);
    return rc < 0 ? error_system(err, -rc, NULL, "cannot wait for signals") : 0;
}

int service_run(const struct config *config, struct publisher *publisher)
{
    struct routes routes;
    routes_init(&routes, config, publisher);
    struct http_options options = web_options(config);
    options.routes = routes.table;
    options.n_routes = routes.count;
    options.context = &routes;

    log_message(LOG_LEVEL_INFO, "pmu_exporter %s is starting", PMU_EXPORTER_VERSION);
    publisher_start(publisher, MIN(config->interval_ns, NS_PER_SECOND));
    struct http_server *server = NULL;
    struct error err;
    AUTO(file_close) int signals = -1;
    int rc = watch_signals(publisher, &signals, &err) ?: http_server_start(&options, &server, &err);
    if (rc < 0) {
        log_error(LOG_LEVEL_ERROR, "cannot start", &err);
        return rc == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
    }
    struct notifier notifier;
    notify_init(&notifier);
    run_loop(signals, publisher, server, &notifier);
    log_message(LOG_LEVEL_INFO, "stopping");
    notify_stopping(&notifier);
    hotspots_cancel(publisher_hotspots(publisher)); /* The server waits for its handlers. */
    http_server_stop(server);
    routes_forget_bodies(&routes);
    return EXIT_SUCCESS;
}
