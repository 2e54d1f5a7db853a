/* Writes JSON straight into a buffer: a tree of a large snapshot would take tens of megabytes.
 * `key` is NULL inside an array. Commas look after themselves. */
#pragma once

#include "pmu/base/number.h"

void json_begin_member(struct buffer *out, const char *key);

void json_open(struct buffer *out, const char *key, char bracket);
void json_close(struct buffer *out, char bracket);

void json_put_text(struct buffer *out, const char *key, const char *text);
void json_put_flag(struct buffer *out, const char *key, bool flag);
void json_put_number(struct buffer *out, const char *key, number_format *format, double value);

static inline void json_put_count(struct buffer *out, const char *key, double count)
{
    json_put_number(out, key, format_total, count);
}
