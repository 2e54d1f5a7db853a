#include <ctype.h>
#include <stdio.h>

#include "http/negotiate.h"
#include "tests/fuzz/fuzz.h"

enum { PADDING = 1024, N_TYPES = 3 };

static const char *const types[N_TYPES] = {
    "text/plain; version=0.0.4; charset=utf-8",
    "application/openmetrics-text; version=1.0.0; charset=utf-8",
    "application/json",
};

/* Neither case nor leading spaces may change an answer. With the spaces a header is too long to be
 * remembered, so this also holds the remembered answer against a fresh one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *header = fuzz_text(data, size);
    char *padded;
    if (asprintf(&padded, "%*s%s", PADDING, "", header) < 0)
        return 0;
    for (char *at = padded; *at; at++)
        *at = (char)toupper((unsigned char)*at);

    for (size_t count = 1; count <= N_TYPES; count++) {
        size_t choice = http_preferred_type(header, types, count);
        if (choice >= count || http_preferred_type(header, types, count) != choice ||
            http_preferred_type(padded, types, count) != choice)
            abort();
    }
    if (http_prefers_gzip(header) != http_prefers_gzip(padded))
        abort();
    free(padded);
    return 0;
}
