#include "http/content.h"

#include <libdeflate.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Below this, gzip's framing and its header line outweigh what it saves. */
#define MIN_GZIP_SIZE 128

struct encoding {
    char *bytes;
    size_t size;
    struct MHD_Response *response; /* Borrows `bytes`. */
    uint64_t headers_id;
};

struct http_content {
    atomic_uint references;
    const char *type;
    pthread_mutex_t lock; /* Over `gzip` and the responses. */
    struct encoding plain, gzip;
};

struct http_content *http_content_new(const char *type, char *bytes, size_t size)
{
    struct http_content *content = bytes ? malloc(sizeof(*content)) : NULL;
    if (!content) {
        free(bytes);
        return NULL;
    }
    *content = (struct http_content){
        .references = 1,
        .type = type,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .plain = {.bytes = bytes, .size = size},
    };
    return content;
}

struct http_content *http_content_hold(struct http_content *content)
{
    atomic_fetch_add(&content->references, 1);
    return content;
}

static void drop_response(struct encoding *encoding)
{
    if (encoding->response)
        MHD_destroy_response(encoding->response);
    encoding->response = NULL;
}

void http_content_release(struct http_content *content)
{
    if (!content || atomic_fetch_sub(&content->references, 1) > 1)
        return;
    drop_response(&content->plain);
    drop_response(&content->gzip);
    free(content->plain.bytes);
    free(content->gzip.bytes);
    pthread_mutex_destroy(&content->lock);
    free(content);
}

size_t http_content_size(const struct http_content *content)
{
    return content->plain.size;
}

static void compress(const struct encoding *plain, struct encoding *gzip)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    if (!compressor)
        return;
    /* Only the pages that get written become resident. */
    size_t room = libdeflate_gzip_compress_bound(compressor, plain->size);
    char *bytes = malloc(room);
    if (bytes) {
        gzip->size = libdeflate_gzip_compress(compressor, plain->bytes, plain->size, bytes, room);
        gzip->bytes = realloc(bytes, gzip->size) ?: bytes;
    }
    libdeflate_free_compressor(compressor);
}

bool http_content_compress(struct http_content *content)
{
    if (content->plain.size < MIN_GZIP_SIZE)
        return false;
    pthread_mutex_lock(&content->lock);
    if (!content->gzip.bytes)
        compress(&content->plain, &content->gzip);
    bool is_compressed = content->gzip.bytes;
    pthread_mutex_unlock(&content->lock);
    return is_compressed;
}

static void build_response(struct http_content *content, struct encoding *encoding,
                           const struct http_headers *headers)
{
    drop_response(encoding);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(encoding->size, encoding->bytes, MHD_RESPMEM_PERSISTENT);
    bool ok = response && MHD_add_response_header(response, "Content-Type", content->type) &&
              MHD_add_response_header(response, "Vary", "Accept, Accept-Encoding");
    if (encoding == &content->gzip)
        ok = ok && MHD_add_response_header(response, "Content-Encoding", "gzip");
    for (size_t i = 0; ok && i < headers->count; i++)
        ok = MHD_add_response_header(response, headers->list[i].name, headers->list[i].value);

    encoding->response = response;
    encoding->headers_id = headers->id;
    if (!ok)
        drop_response(encoding);
}

bool http_content_queue(struct http_content *content, struct MHD_Connection *connection,
                        unsigned status, bool gzip, const struct http_headers *headers)
{
    struct encoding *encoding = gzip ? &content->gzip : &content->plain;
    pthread_mutex_lock(&content->lock);
    if (!encoding->response || !headers->id || encoding->headers_id != headers->id)
        build_response(content, encoding, headers);
    bool ok = encoding->response && MHD_queue_response(connection, status, encoding->response);
    pthread_mutex_unlock(&content->lock);
    return ok;
}
