#include "exporter/format/format.h"

enum { WIDTH = 100 };

void format_wrapped(struct buffer *out, int indent, const char *format, ...)
{
    char raw[4096];
    FORMAT_ARGUMENTS(raw, format);
    AUTO(buffer_free) struct buffer safe = {0};
    buffer_printable(&safe, raw);

    const char *text = buffer_text(&safe);
    for (size_t room = WIDTH; strlen(text) > room; room = WIDTH - indent) {
        const char *space = memrchr(text, ' ', room + 1);
        if (!space || space <= text + indent)
            space = strchr(text + room, ' ');
        if (!space)
            break;
        buffer_printf(out, "%.*s\n%*s", (int)(space - text), text, indent, "");
        text = space + 1;
    }
    buffer_printf(out, "%s\n", text);
    if (safe.failed)
        buffer_fail(out);
}
