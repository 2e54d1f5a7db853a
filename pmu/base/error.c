#include "pmu/base/error.h"

static void append_cause(struct error *err, const char *cause)
{
    size_t length = strlen(err->text);
    snprintf(err->text + length, sizeof(err->text) - length, ": %s", cause);
}

int error_set(struct error *err, int code, const char *remedy, const char *format, ...)
{
    FORMAT_ARGUMENTS(err->text, format);
    error_remedy(err, "%s", remedy ?: "");
    return -code;
}

int error_system(struct error *err, int code, const char *remedy, const char *format, ...)
{
    char description[128];
    FORMAT_ARGUMENTS(err->text, format);
    append_cause(err, strerror_r(code, description, sizeof(description)));
    error_remedy(err, "%s", remedy ?: "");
    return -code;
}

int error_prefix(struct error *err, int rc, const char *format, ...)
{
    struct error cause = *err;
    FORMAT_ARGUMENTS(err->text, format);
    append_cause(err, cause.text);
    return rc;
}

void error_remedy(struct error *err, const char *format, ...)
{
    FORMAT_ARGUMENTS(err->remedy, format);
}

int error_no_memory(struct error *err)
{
    return error_set(err, ENOMEM, "free some memory, or raise the process's limit",
                     "out of memory");
}
