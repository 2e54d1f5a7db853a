#include "exporter/log.h"

#include "exporter/log_queue.h"
#include "pmu/base/clock.h"
#include "pmu/base/json_writer.h"

const char *const log_level_names[LOG_LEVELS] = {"debug", "info", "warn", "error"};

static enum log_level least_level = LOG_LEVEL_INFO;
static bool as_json;

void log_configure(enum log_level least, bool json)
{
    least_level = least;
    as_json = json;
}

static void format_line(enum log_level level, const char *message, const char *remedy,
                        struct buffer *line)
{
    int64_t now_ms = clock_ns(CLOCK_REALTIME) / NS_PER_MS;
    char date[32], stamp[48];
    strftime(date, sizeof(date), "%FT%T", gmtime_r(&(time_t){now_ms / 1000}, &(struct tm){0}));
    snprintf(stamp, sizeof(stamp), "%s.%03dZ", date, (int)(now_ms % 1000));

    if (as_json) {
        json_open(line, NULL, '{');
        json_put_text(line, "time", stamp);
        json_put_text(line, "level", log_level_names[level]);
        json_put_text(line, "msg", message);
        if (*remedy)
            json_put_text(line, "remedy", remedy);
        json_close(line, '}');
    } else {
        buffer_printf(line, "time=%s level=%s msg=", stamp, log_level_names[level]);
        buffer_json_string(line, message); /* logfmt quotes as JSON does. */
        if (*remedy) {
            buffer_puts(line, " remedy=");
            buffer_json_string(line, remedy);
        }
    }
    buffer_puts(line, "\n");
}

static void write_line(enum log_level level, const char *message, const char *remedy)
{
    if (level < least_level)
        return;
    AUTO(buffer_free) struct buffer line = {0};
    format_line(level, message, remedy, &line);
    log_queue_add(&line, level == LOG_LEVEL_ERROR);
}

/* Written at every --log.level, as errors may be among the lines. */
static void report_drops(unsigned long count, struct buffer *line)
{
    char message[64];
    snprintf(message, sizeof(message), "log lines dropped: %lu", count);
    format_line(LOG_LEVEL_WARN, message, "check whatever reads or stores standard error", line);
}

int log_start(struct error *err)
{
    return log_queue_start(report_drops, err);
}

void log_flush(void)
{
    log_queue_flush();
}

void log_usage_error(const struct error *err)
{
    AUTO(buffer_free) struct buffer line = {0};
    buffer_puts(&line, "pmu_exporter: ");
    buffer_printable(&line, err->text);
    if (err->remedy[0])
        buffer_puts(&line, "; ");
    buffer_printable(&line, err->remedy);
    buffer_puts(&line, "\n");
    log_queue_add(&line, true);
}

void log_message(enum log_level level, const char *format, ...)
{
    char message[1024];
    FORMAT_ARGUMENTS(message, format);
    write_line(level, message, "");
}

void log_error(enum log_level level, const char *context, const struct error *err)
{
    char message[1024];
    snprintf(message, sizeof(message), "%s: %s", context, err->text);
    write_line(level, message, err->remedy);
}
