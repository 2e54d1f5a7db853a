#include "pmu/base/json_writer.h"

void json_begin_member(struct buffer *out, const char *key)
{
    if (out->size && out->data[out->size - 1] != '{' && out->data[out->size - 1] != '[')
        buffer_puts(out, ",");
    if (key) {
        buffer_json_string(out, key);
        buffer_puts(out, ":");
    }
}

void json_open(struct buffer *out, const char *key, char bracket)
{
    json_begin_member(out, key);
    buffer_add(out, &bracket, 1);
}

void json_close(struct buffer *out, char bracket)
{
    buffer_add(out, &bracket, 1);
}

void json_put_text(struct buffer *out, const char *key, const char *text)
{
    json_begin_member(out, key);
    buffer_json_string(out, text);
}

void json_put_flag(struct buffer *out, const char *key, bool flag)
{
    json_begin_member(out, key);
    buffer_puts(out, flag ? "true" : "false");
}

void json_put_number(struct buffer *out, const char *key, number_format *format, double value)
{
    json_begin_member(out, key);
    buffer_number(out, format, value);
}
