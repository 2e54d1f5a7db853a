#include "exporter/page/page.h"

#include <stdlib.h>

#include "page.inc"

/* `content` is kept for good, so that it is compressed once. Handlers run one at a time. */
static void serve(struct http_request *request, struct http_content **content, const char *type,
                  const unsigned char *file, size_t size)
{
    if (!*content) {
        char *bytes = malloc(size);
        *content = http_content_new(type, bytes ? memcpy(bytes, file, size) : NULL, size);
    }
    http_reply(request, 200, *content);
}

#define HANDLER(name, file, type)                                                                  \
    void name(void *context, struct http_request *request)                                         \
    {                                                                                              \
        static struct http_content *content;                                                       \
        (void)context;                                                                             \
        serve(request, &content, type, file, sizeof(file));                                        \
    }

HANDLER(page_serve, document, "text/html; charset=utf-8")
HANDLER(page_serve_style, style, "text/css; charset=utf-8")
HANDLER(page_serve_script, script, "text/javascript; charset=utf-8")
HANDLER(page_serve_icon, icon, "image/svg+xml")
