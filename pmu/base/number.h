/* Numbers as both Prometheus and JSON read them. printf would take most of a rendering's time. */
#pragma once

#include "pmu/base/buffer.h"

enum { NUMBER_MAX = 32 };

/* These write at most NUMBER_MAX bytes and no NUL, and return the end. Values are finite, and only
 * a gauge may be negative. */
typedef char *number_format(char *at, double value);

char *format_total(char *at, double value); /* With up to 6 decimals, or from 1,000 on 3. */
char *format_gauge(char *at, double value); /* Six significant digits. */

static inline void buffer_number(struct buffer *out, number_format *format, double value)
{
    char text[NUMBER_MAX];
    buffer_add(out, text, format(text, value) - text);
}
