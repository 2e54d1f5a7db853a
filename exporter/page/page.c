/* The live page. The build joins the files of this folder into one document. */
#include "exporter/page/page.h"

#include <stdlib.h>

static const unsigned char document[] = {
#include "page.inc"
};

static struct http_content *page_new(void)
{
    size_t size = sizeof(document);
    char *bytes = malloc(size);
    if (bytes)
        memcpy(bytes, document, size);
    return http_content_new("text/html; charset=utf-8", bytes, size);
}

void page_serve(void *context, struct http_request *request)
{
    /* Kept for good, so that it is compressed once. Handlers run one at a time. */
    static struct http_content *page;

    (void)context;
    if (!page)
        page = page_new();
    http_reply(request, 200, page);
}
