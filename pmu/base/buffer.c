#include "pmu/base/buffer.h"

#include <stdlib.h>

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (buffer->failed)
        return false;
    if (buffer->capacity - buffer->size > extra)
        return true;
    size_t capacity = MAX(MAX(buffer->capacity * 2, 256), buffer->size + extra + 1);
    char *data = realloc(buffer->data, capacity);
    if (!data) {
        buffer_fail(buffer);
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t needed = 64; buffer_grow(buffer, needed);) {
        size_t room = buffer->capacity - buffer->size;
        va_list args;
        va_start(args, format);
        int length = vsnprintf(buffer->data + buffer->size, room, format, args);
        va_end(args);
        needed = MAX(length, 0);
        if (needed < room) {
            buffer->size += needed;
            return;
        }
    }
}

/* The length of the well-formed sequence at `text`, or 0. */
static size_t utf8_decode(const unsigned char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    *code &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    if (*code < smallest[length] || *code > 0x10ffff || surrogate)
        return 0;
    return length;
}

enum syntax { JSON, LABEL, TERMINAL, PLAIN };

static void add_escaped(struct buffer *buffer, const char *text, enum syntax syntax)
{
    bool is_quoted = syntax == JSON || syntax == LABEL;
    while (*text) {
        const char *plain = text;
        while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
            text++;
        buffer_add(buffer, plain, text - plain);
        if (!*text)
            break;

        uint32_t code;
        size_t length = utf8_decode((const unsigned char *)text, &code);
        bool control = syntax != PLAIN && (code < 0x20 || (code >= 0x7f && code < 0xa0));
        if (!length)
            buffer_puts(buffer, "\xef\xbf\xbd");
        else if (is_quoted && (code == '"' || code == '\\' || code == '\n'))
            buffer_printf(buffer, "\\%c", code == '\n' ? 'n' : (int)code);
        else if (control && syntax == LABEL) /* The format has no escape for them. */
            buffer_printf(buffer, "\\\\x%02x", code);
        else if (control)
            buffer_printf(buffer, syntax == JSON ? "\\u%04x" : "\\x%02x", code);
        else
            buffer_add(buffer, text, length);
        text += length ?: 1;
    }
}

void buffer_json_string(struct buffer *buffer, const char *text)
{
    buffer_puts(buffer, "\"");
    add_escaped(buffer, text, JSON);
    buffer_puts(buffer, "\"");
}

void buffer_label_value(struct buffer *buffer, const char *text)
{
    add_escaped(buffer, text, LABEL);
}

void buffer_printable(struct buffer *buffer, const char *text)
{
    add_escaped(buffer, text, TERMINAL);
}

void buffer_utf8(struct buffer *buffer, const char *text)
{
    add_escaped(buffer, text, PLAIN);
}

const char *buffer_text(struct buffer *buffer)
{
    if (!buffer_grow(buffer, 0))
        return "";
    buffer->data[buffer->size] = '\0';
    return buffer->data;
}

char *buffer_take(struct buffer *buffer)
{
    buffer_text(buffer);
    char *text = buffer->data;
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_fail(struct buffer *buffer)
{
    buffer_free(buffer);
    buffer->failed = true;
}
